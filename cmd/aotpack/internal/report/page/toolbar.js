// The bar that stays in view: the variant and its shape, the selection in words, and the filter.

const variantName = (variant) => (data.summary.entries.length > 1 ? `${entryOf(variant).name}: ` : "") + variant.name;

function variantText(variant, index) {
  const { name, architectures } = variant;
  const others = architectures.filter((arch) => !name.startsWith(arch));
  return [variantName(variant), ...others].join(", ") + (data.profile && index === data.first ? " (profiled)" : "");
}

function showShape(variant) {
  const { dims, conditions, taken } = variant;
  const sizes = dims.map((size, i) => `${nameText(entryOf(variant).dims[i].name)}=${size}`).join(", ");
  const when = conditions.map((condition) => `${visible(condition)} ≥ 0`).join(" and ");
  const shape = show("shape",
    sizes && [span("muted", "at "), mono(sizes)],
    !taken && span("warning", " (a run at this shape takes another variant)"),
    when && [span("muted", ", taken when "), mono(when)]);
  shape.title = shape.textContent;
}

function selectionText({ node, buffer, kernel, launch, launches }) {
  const reach = launches.size === 1 ? `launch ${launch}` : count(launches.size, "launch", "launches");
  if (node !== undefined) return `${nameText(data.nodes[node].name)} · ${launches.size ? reach : "no launch"}`;
  if (kernel !== undefined) return `${shortName(data.kernels[kernel])} · ${reach}`;
  if (buffer !== undefined) return bufferTitle(buffer);
  return launch === undefined ? "" : launchTitle(launch);
}

// Says what no reader of a profile should have to look for.
function showProfileNotice({ profile }) {
  const elsewhere = profile && !state.profile && [
    `The profile is of the variant ${variantName(data.variants[data.first])}.`,
    html("button", { onclick: () => chooseVariant(data.first) }, "Show it"),
  ];
  const simulated = state.profile?.simulator && [
    html("b", {}, "Simulator profile. "), "These are times of the host's CPU, and say nothing about a GPU's.",
  ];
  show("profile-notice", elsewhere, simulated).hidden = !elsewhere && !simulated;
}

function startToolbar() {
  const [variants, filter] = [byId("variant"), byId("filter")];
  show("variant", data.variants.map((variant, i) => html("option", {}, variantText(variant, i))));
  variants.addEventListener("change", () => chooseVariant(variants.selectedIndex));
  filter.addEventListener("input", () => chooseFilter(filter.value));
  addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== filter) {
      event.preventDefault();
      filter.select();
      filter.focus();
    }
  });
  on("variant", () => {
    variants.selectedIndex = data.variants.indexOf(state.variant);
    showShape(state.variant);
    showProfileNotice(data);
  });
  on("selection", () => show("selection", selectionText(state.selection)));
}
