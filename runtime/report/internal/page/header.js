// The top of every page: its heading, settings and notes, and the choice of theme.

/**
 * Whatever is painted on a canvas listens for the window's event "themechange".
 * @type {(dark: boolean) => void}
 */
function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  byId("theme").textContent = dark ? "Light theme" : "Dark theme";
  byId("theme").onclick = () => setTheme(!dark);
  dispatchEvent(new Event("themechange"));
}

document.querySelector("main").hidden = false;
document.querySelector("h1").textContent = header.heading;
byId("caveat").textContent = header.caveat;
byId("settings").append(...(header.settings ?? []).map((setting) => el("li", setting)));
byId("notes").append(...(header.notes ?? []).map((note) => el("li", `Note: ${note}`)));

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => setTheme(prefersDark.matches);
setTheme(prefersDark.matches);
