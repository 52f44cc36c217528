/**
 * Times are seconds before now.
 * @typedef {{age: number, queue: number, slots: number, memory: number}} Sample
 * @typedef {{start: number, end: number, kind: string, arch: string, cached: boolean}} Bar
 * @typedef {{queue: number, waits: Record<string, number>, slots: number, slotsBudget: number,
 *   slotsForeign: number, memory: number, memoryBudget: number, commandsCached: number,
 *   commandsCompiled: number, stepsCached: number, stepsRun: number, samples: Sample[], bars: Bar[]}} State
 */

const COLORS = ["#2f6fd0", "#c9620a", "#178a5c", "#b0439a", "#c93a44", "#0e8499", "#7657cf", "#8a7a12"];
const AXIS_HEIGHT = 16;
// The architectures seen so far. The index selects the color, so colors are stable while the page is open.
/** @type {string[]} */
const arches = [];

/** @param {string} id */
function getElement(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} name @param {Record<string, string | number>} attributes @param {string} [text] */
function createSvgElement(name, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, String(value));
  element.textContent = text;
  return element;
}

/** @param {string} id @param {string} figure @param {string} detail */
function showValue(id, figure, detail) {
  getElement(id).textContent = figure;
  getElement(`${id}-detail`).textContent = detail;
}

/** @param {number} bytes */
function formatGibibytes(bytes) {
  return `${(bytes / 2 ** 30).toFixed(1)} GiB`;
}

/** @param {string} id @param {number} hits @param {number} misses @param {string} noun */
function showRate(id, hits, misses, noun) {
  const total = hits + misses;
  showValue(id, total ? `${Math.round((100 * hits) / total)}%` : "–", `${hits.toLocaleString()} of ${total.toLocaleString()} ${noun}`);
}

/** @param {string} arch */
function getArchColor(arch) {
  if (arch === "host") return "var(--host)";
  if (!arches.includes(arch)) arches.push(arch);
  return COLORS[arches.indexOf(arch) % COLORS.length];
}

/** @param {number} width @param {number} bottom @param {number} span @param {number} parts */
function createTimeAxis(width, bottom, span, parts) {
  return Array.from({ length: parts + 1 }, (_, part) => {
    const anchor = part === 0 ? "start" : part === parts ? "end" : "middle";
    const label = part === parts ? "now" : `−${span - (span * part) / parts} s`;
    return createSvgElement("text", { x: (width * part) / parts, y: bottom + 13, "text-anchor": anchor }, label);
  });
}

/**
 * @param {"queue" | "slots" | "memory"} name @param {Sample[]} samples @param {number} span
 * @param {number} minimumScale the top of the scale, unless a value is higher
 * @param {(value: number) => string} format
 */
function drawChart(name, samples, span, minimumScale, format) {
  const svg = getElement(`${name}-chart`);
  const width = svg.clientWidth;
  const [top, bottom] = [15, svg.clientHeight - AXIS_HEIGHT];
  const shown = samples.filter((sample) => sample.age <= span + 1);
  const highest = Math.max(minimumScale, ...shown.map((sample) => sample[name]));
  const edges = shown.map((sample) => `H${width * (1 - sample.age / span)}V${bottom - ((bottom - top) * sample[name]) / highest}`);
  svg.replaceChildren(
    createSvgElement("line", { class: "rule", x2: width, y1: top, y2: top }),
    createSvgElement("text", { y: top - 4 }, format(highest)),
    createSvgElement("path", { class: "area", d: `M-2 ${bottom}${edges.join("")}H${width + 2}V${bottom}Z` }),
    ...createTimeAxis(width, bottom, span, 2)
  );
}

/**
 * Assigns each bar to the first lane that is free at its start time.
 * @param {Bar[]} bars
 */
function assignLanes(bars) {
  /** @type {number[]} */
  const freeSince = [];
  return bars
    .sort((left, right) => right.start - left.start)
    .map((bar) => {
      const free = freeSince.findIndex((age) => age >= bar.start);
      const lane = free < 0 ? freeSince.length : free;
      freeSince[lane] = bar.end;
      return { bar, lane };
    });
}

/** @param {State} state @param {number} span */
function drawTimeline(state, span) {
  const laneBars = assignLanes(state.bars.filter((bar) => bar.end < span));
  const lanes = Math.max(state.slotsBudget > 64 ? 1 : state.slotsBudget, ...laneBars.map(({ lane }) => lane + 1));
  const laneHeight = Math.max(3, Math.min(34, Math.floor(480 / lanes)));
  const svg = getElement("timeline");
  const width = svg.clientWidth;
  svg.style.height = `${lanes * laneHeight + AXIS_HEIGHT}px`;

  const names = [...new Set(laneBars.map(({ bar }) => bar.arch))].sort((left, right) => left.localeCompare(right, "en", { numeric: true }));
  const legend = names.map((name) => {
    const item = document.createElement("li");
    item.textContent = name;
    item.style.setProperty("--colour", getArchColor(name));
    return item;
  });
  getElement("legend").replaceChildren(...legend, names.length ? "Pale steps came from the cache." : "No step ran in this time.");

  const shapes = laneBars.flatMap(({ bar, lane }) => {
    const x = Math.max(0, width * (1 - bar.start / span));
    const length = Math.max(1, width * (1 - bar.end / span) - x - 1);
    const rectangle = createSvgElement("rect", { x, y: lane * laneHeight, width: length, height: laneHeight * 0.88, rx: 2, class: bar.cached ? "cached" : "" });
    rectangle.style.fill = getArchColor(bar.arch);
    rectangle.append(createSvgElement("title", {}, `${bar.kind}, ${bar.arch}: ${(bar.start - bar.end).toFixed(2)} s`));
    const labelFits = laneHeight >= 16 && length > 8 + 6.5 * bar.kind.length;
    return labelFits ? [rectangle, createSvgElement("text", { class: "tag", x: x + 4, y: (lane + 0.44) * laneHeight + 4 }, bar.kind)] : [rectangle];
  });
  svg.replaceChildren(...shapes, ...createTimeAxis(width, lanes * laneHeight, span, 6));
}

/** @param {State} state */
function drawDashboard(state) {
  const span = Number(/** @type {HTMLSelectElement} */ (getElement("span")).value);
  const waits = Object.entries(state.waits).filter(([reason, count]) => count > 0 && reason !== "inputs");
  showValue("queue", String(state.queue), waits.map(([reason, count]) => `${reason}: ${count}`).join(", ") || "No ready step waits");
  showValue("slots", String(state.slots), `of ${state.slotsBudget}${state.slotsForeign ? `; other programs take ${state.slotsForeign}` : ""}`);
  showValue("memory", formatGibibytes(state.memory), `of ${formatGibibytes(state.memoryBudget)}`);
  showRate("command-hits", state.commandsCached, state.commandsCompiled, "commands");
  showRate("step-hits", state.stepsCached, state.stepsRun, "steps");
  drawChart("queue", state.samples, span, 4, String);
  drawChart("slots", state.samples, span, state.slotsBudget, String);
  drawChart("memory", state.samples, span, state.memoryBudget, formatGibibytes);
  drawTimeline(state, span);
}

async function refresh() {
  /** @type {State | null} */
  const state = await fetch("state.json").then((response) => response.json()).catch(() => null);
  document.body.classList.toggle("disconnected", !state);
  getElement("connection").textContent = state ? "Live" : "The daemon does not answer. Trying again.";
  if (state) drawDashboard(state);
}

async function poll() {
  if (!document.hidden) await refresh();
  setTimeout(poll, 1000);
}

getElement("span").addEventListener("change", refresh);
poll();
