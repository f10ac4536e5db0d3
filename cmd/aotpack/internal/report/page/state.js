// What the page shows, and what is selected. Views change it only through choose*, and redraw on its events.

const data = JSON.parse(byId("data").textContent);

const state = {
  variant: null,
  // The profile, while its variant is the one shown.
  profile: null,
  // The variant's launches, by node, by buffer and by kernel.
  launchesOf: null,
  // Whatever is chosen (a node, buffer, kernel or launch) stands for some launches. The nodes and
  // buffers of those are linked, and the kernel pane shows the one called launch.
  selection: null,
  filter: "",
};

const listeners = { variant: [], selection: [], filter: [] };
const on = (event, listener) => listeners[event].push(listener);
const announce = (event) => listeners[event].forEach((listener) => listener());

// Makes the same choice again, as far as the new variant allows.
function chooseVariant(index) {
  const before = state.selection;
  const nodes = state.variant?.launches[before.launch]?.nodes ?? [];
  const { launches, buffers } = (state.variant = data.variants[index]);
  const invert = (items, keysOf) => {
    const users = items.map(() => []);
    launches.forEach((launch, i) => keysOf(launch).forEach((key) => users[key].push(i)));
    return users;
  };
  state.profile = index === data.first ? data.profile : null;
  state.launchesOf = {
    node: invert(data.nodes, (launch) => launch.nodes),
    buffer: invert(buffers, (launch) => launch.buffers),
    kernel: invert(data.kernels, (launch) => [launch.kernel]),
  };
  state.selection = selectionOf({}, []);
  announce("variant");
  if (before?.node !== undefined) {
    choose("node", before.node);
  } else {
    chooseLaunch(closestLaunch(nodes) ?? slowestOf(indices(launches)));
  }
}

// The launch that computes most of the nodes.
function closestLaunch(nodes) {
  const wanted = new Set(nodes);
  const candidates = nodes.flatMap((node) => state.launchesOf.node[node]);
  return best([...new Set(candidates)], (i) => state.variant.launches[i].nodes.filter((node) => wanted.has(node)).length);
}

const indices = (items) => items.map((_, i) => i);

// The first item with the highest score, if there is any.
const best = (items, score) => items.reduce((a, b) => (score(b) > score(a) ? b : a), items[0]);
const slowestOf = (launches) => best(launches, (i) => state.profile?.timings[i].microseconds ?? 0);

function selectionOf(chosen, launches, launch = launches[0]) {
  const all = (key) => new Set(launches.flatMap((i) => state.variant.launches[i][key]));
  return { ...chosen, launch, launches: new Set(launches), nodes: all("nodes"), buffers: all("buffers") };
}

// Chooses a "node", a "buffer" or a "kernel".
function choose(kind, index) {
  const launches = state.launchesOf[kind][index];
  // A node's earlier launches only prepare its operands.
  const launch = { node: launches.at(-1), buffer: launches[0], kernel: slowestOf(launches) }[kind];
  state.selection = selectionOf({ [kind]: index }, launches, launch);
  announce("selection");
}

function chooseLaunch(index) {
  state.selection = selectionOf({}, index === undefined ? [] : [index]);
  announce("selection");
}

function chooseFilter(text) {
  state.filter = text.trim().toLowerCase();
  announce("filter");
}

// The class that shows an item's part in the selection.
const markOf = (chosen, linked) => (chosen ? "chosen" : linked ? "linked" : "");
const launchMark = (i) => markOf(i === state.selection.launch, state.selection.launches.has(i));

// A package also has a Constant for each use of a weight. Those would crowd out the rest.
const listedNodes = () => indices(data.nodes).filter((i) => data.nodes[i].op !== "Constant" || state.launchesOf.node[i].length > 0);

const entryOf = (variant) => data.summary.entries[variant.entry];
const kernelOf = (launch) => data.kernels[launch.kernel];

// Every kernel's name starts with the package's and has the word "kernel", so lists leave both out.
function shortName({ name }) {
  const prefix = `${data.summary.name}_`;
  return name.startsWith(prefix) ? name.slice(prefix.length).replace(/_kernel(\d*)/, (_, n) => n && ` ${n}`) : name;
}

function kindOf(launch) {
  if (kernelOf(launch).template?.startsWith("attention")) return "attention";
  return launch.flops > 0 ? "product" : "other";
}

const launchTitle = (i) => `Launch ${i} · ${shortName(kernelOf(state.variant.launches[i]))}`;
