// A mesh is drawn an axis at a time: the members of one group, and inside the first of them the next axis.
// So the picture has the same size for any number of devices.

const shownMembers = 8;
const linkKinds = [...new Set(report.meshes.flatMap((mesh) => mesh.links))].filter(Boolean).sort();

/** @typedef {{name: string, size: number, link: string}} Axis */

/** @type {(axes: Axis[]) => number} */
const sizeOf = (axes) => axes.reduce((product, axis) => product * axis.size, 1);

/** @type {(axes: Axis[]) => HTMLElement|undefined} */
function drawAxes([axis, ...inner]) {
  if (!axis) return undefined;
  const members = Array.from({ length: Math.min(axis.size, shownMembers) }, (_, i) => {
    if (axis.size > shownMembers && i === shownMembers - 2) return el("span.gap", "…");
    return el(i === 0 && inner.length > 0 ? "span.opened" : "span", String(i === shownMembers - 1 ? axis.size - 1 : i));
  });
  const along = report.collectives.filter((row) => row.axes.includes(axis.name));
  const sum = (field) => along.reduce((total, row) => total + row[field], 0);
  const what = inner.length > 0 ? `${count(axis.size)} blocks of ${devices(sizeOf(inner))}` : devices(axis.size);
  return styled(el("div.axis",
    el("p", el("b", axis.name), `: ${what}, over `, el("span.link", axis.link),
      along.length > 0 && el("span.muted", ` · ${bytes(sum("bytes"))} in ${seconds(sum("seconds"))}`)),
    el("div.members", ...members.flatMap((member, i) => (i > 0 ? [el("i"), member] : [member]))),
    drawAxes(inner),
  ), { "--link-hue": hue(linkKinds.indexOf(axis.link)) });
}

/** Meshes that differ only in where they start, or in axes of size 1, share a picture. The largest is open. */
function showMeshes() {
  const alike = new Map();
  for (const mesh of report.meshes) {
    const axes = mesh.names.map((name, i) => ({ name, size: mesh.shape[i], link: mesh.links[i] })).filter((axis) => axis.size > 1);
    const key = JSON.stringify(axes);
    if (!alike.has(key)) alike.set(key, { axes, firsts: new Set() });
    alike.get(key).firsts.add(mesh.first);
  }
  [...alike.values()].sort((a, b) => sizeOf(b.axes) - sizeOf(a.axes)).forEach(({ axes, firsts }, i) => {
    const title = el("summary", el("b", axes.map((axis) => `${axis.name}=${axis.size}`).join(", ")),
      el("span.muted", `${axes.length > 0 ? " · " : ""}${devices(sizeOf(axes))} from ${[...firsts].join(", and from ")}`));
    byId("meshes").append(Object.assign(el("details.mesh", title, drawAxes(axes)), { open: i === 0 }));
  });
}
