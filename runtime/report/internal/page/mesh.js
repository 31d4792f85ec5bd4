// A mesh is drawn an axis at a time: the members of one group, and inside the first of them the next axis.
// So the picture has the same size for any number of devices.

const shownMembers = 8;
const linkKinds = [...new Set(data.report.meshes.flatMap((mesh) => mesh.links))].filter(Boolean).sort();

/** @typedef {{name: string, size: number, link: string}} Axis */

/** @type {(axes: Axis[]) => number} */
const sizeOf = (axes) => axes.reduce((product, axis) => product * axis.size, 1);

/**
 * Draws the indices along an axis with a line between each two. A long axis is abridged: 0 1 2 3 4 5 … 255.
 * @type {(size: number, firstIsOpen: boolean) => HTMLElement}
 */
function drawMembers(size, firstIsOpen) {
  const members = Array.from({ length: Math.min(size, shownMembers) }, (_, i) => {
    if (size > shownMembers && i === shownMembers - 2) return el("span.gap", "…");
    const index = i === shownMembers - 1 ? size - 1 : i;
    return el(i === 0 && firstIsOpen ? "span.opened" : "span", String(index));
  });
  return el("div.members", ...members.flatMap((member, i) => (i > 0 ? [el("i"), member] : [member])));
}

/** @type {(axes: Axis[]) => HTMLElement|undefined} */
function drawAxes([axis, ...inner]) {
  if (!axis) return undefined;
  const along = data.report.collectives.filter((row) => row.axes.includes(axis.name));
  const sum = (field) => along.reduce((total, row) => total + row[field], 0);
  const traffic = along.length > 0 && el("span.muted", ` · ${bytes(sum("bytes"))} in ${seconds(sum("seconds"))}`);
  const what = inner.length > 0 ? `${count(axis.size)} blocks of ${devices(sizeOf(inner))}` : devices(axis.size);
  const caption = el("p", el("b", axis.name), `: ${what}, over `, el("span.link", axis.link), traffic);
  const picture = el("div.axis", caption, drawMembers(axis.size, inner.length > 0), drawAxes(inner));
  return styled(picture, { "--link-hue": hue(linkKinds.indexOf(axis.link)) });
}

/**
 * Groups the meshes that differ only in their first device, or in axes of size 1. The largest comes first.
 * @type {() => {axes: Axis[], firsts: Set<string>}[]}
 */
function meshGroups() {
  const groups = new Map();
  for (const mesh of data.report.meshes) {
    const allAxes = mesh.names.map((name, i) => ({ name, size: mesh.shape[i], link: mesh.links[i] }));
    const axes = allAxes.filter((axis) => axis.size > 1);
    const key = JSON.stringify(axes);
    if (!groups.has(key)) groups.set(key, { axes, firsts: new Set() });
    groups.get(key).firsts.add(mesh.first);
  }
  return [...groups.values()].sort((a, b) => sizeOf(b.axes) - sizeOf(a.axes));
}

function showMeshes() {
  byId("meshes").hidden = data.report.meshes.length === 0;
  meshGroups().forEach(({ axes, firsts }, i) => {
    const shape = axes.map((axis) => `${axis.name}=${axis.size}`).join(", ");
    const place = `${devices(sizeOf(axes))} from ${[...firsts].join(", and from ")}`;
    const title = el("summary", el("b", shape), el("span.muted", shape ? ` · ${place}` : place));
    const details = el("details.mesh", title, drawAxes(axes));
    details.open = i === 0;
    byId("meshes").append(details);
  });
}
