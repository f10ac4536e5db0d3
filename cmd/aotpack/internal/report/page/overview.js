// The head of the page: sizes, ports, dimensions and provenance.

function portRows(ports, sizeText) {
  return ports.map(({ name, dtype, shape }, i) => [
    cell("name mono", nameText(name)),
    cell("mono muted", `${dtype}[${shape.map((size) => visible(String(size))).join(", ")}]`),
    cell("number muted", sizeText(i)),
  ]);
}

// A cache has the same tensors in every layer, so those of one type share a row.
function stateTable(states, sizes) {
  const groups = [...Map.groupBy(indices(states), (i) => JSON.stringify([states[i].dtype, states[i].shape])).values()];
  const firsts = groups.map(([first, ...others]) =>
    ({ ...states[first], name: states[first].name + (others.length ? ` and ${others.length} more` : "") }));
  return table(portRows(firsts, (i) => bytes(groups[i].length * sizes[groups[i][0]])));
}

function showGeneration(g) {
  const prompt = g.feature_shape ? `Features of float32[${g.feature_shape.join(", ")}]` : `Up to ${count(g.max_prompt, "token")}`;
  show("generation", facts([
    ["Vocabulary", count(g.vocabulary, "token")],
    ["Prompt", `${prompt}, ${g.encodes ? "for the encoder" : "within the context"}`],
    ["Context", `${count(g.context, "token")}, ${bytes(g.sequence_bytes)} a sequence`],
    ["Temperature", g.temperature === 0 ? "0 (greedy)" : String(g.temperature)],
    ["Top-k, top-p", `${g.top_k}, ${g.top_p}`],
    ["Repetition penalty", String(g.repetition_penalty)],
    ["Stop tokens", g.stop_tokens.join(", ") || "None"],
    ["Max tokens", g.max_tokens > 0 && integer(g.max_tokens)],
  ])).parentElement.hidden = false;
}

function showProvenance({ summary, planSHA256 }) {
  const hash = (hex) => hex && html("code", { title: `SHA-256 ${hex}` }, hex.slice(0, 16));
  const tools = [`aotpack ${summary.aotpack_version}`, summary.nvrtc_version && `NVRTC ${summary.nvrtc_version}`];
  show("origin", `${nameText(summary.model)} in ${visible(summary.precision)}, for ${summary.architectures.join(", ")}`);
  show("provenance", facts([
    ["Tools", visible([...tools, `format ${summary.format_version}`].filter(Boolean).join(", "))],
    ["Model", hash(summary.model_sha256)],
    ["Plan", hash(planSHA256)],
    ...summary.ingredients.map(({ role, name, sha256 }) =>
      [visible(role).replace(/^./, (c) => c.toUpperCase()), [hash(sha256), " ", span("mono muted", nameText(name))]]),
    ["Options", summary.options.length > 0 && summary.options.map((word) => [span("word mono", visible(word)), " "])],
    ["Samples", summary.samples.map(nameText).join(", ")],
  ]));
}

function showSizes({ summary, profile }, variant) {
  const entry = entryOf(variant);
  const figures = [
    ["ONNX nodes", integer(listedNodes().length)],
    ["Launches", integer(variant.launches.filter((launch) => !launch.skipped).length)],
    ["Kernels", integer(new Set(variant.launches.map((launch) => launch.kernel)).size)],
    [summary.weights === "external" ? "External weights" : "Weights", bytes(summary.weight_bytes)],
    ["Workspace", bytes(variant.workspace)],
    entry.states.length > 0 && ["State", bytes(variant.stateBytes.reduce((a, b) => a + b))],
    state.profile && [`${summary.generation ? "Token" : "Run"} ${profile.simulator ? "on the simulator" : "time"}`, duration(profile.microseconds)],
  ];
  show("figures", figures.map((figure) => figure && html("div", {}, html("dt", {}, figure[0]), html("dd", {}, figure[1]))));

  const tableOr = (rows, none) => (rows.length ? table(rows) : span("muted", none));
  const inputs = portRows(entry.inputs, (i) => bytes(variant.inputBytes[i]));
  show("inputs", tableOr([...inputs, ...portRows(entry.fixed_inputs, () => "fixed")], "None"));
  show("outputs", tableOr(portRows(entry.outputs, (i) => bytes(variant.outputBytes[i])), "None"));
  show("states", stateTable(entry.states, variant.stateBytes)).parentElement.hidden = entry.states.length === 0;
  show("dimensions", tableOr(entry.dims.map(({ name, min, typical, max }) => [
    cell("name mono", nameText(name)),
    cell("number", `${integer(min)} to ${integer(max)}`),
    cell("number muted", `typically ${integer(typical)}`),
  ]), "Every shape is fixed"));
}

function startOverview() {
  showProvenance(data);
  byId("overview").classList.toggle("with-state", data.summary.states.length > 0);
  if (data.summary.generation) showGeneration(data.summary.generation);
  on("variant", () => showSizes(data, state.variant));
}
