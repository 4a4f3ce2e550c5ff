// Every text goes into the page as a text node, never as markup.
const $ = (id) => document.getElementById(id);
const NUMBERS = ["length", "max_words", "max_chars", "speed", "pitch", "energy", "seed"];
let info;

function element(tag, children = [], properties = {}) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...[children].flat());
  return node;
}

async function call(path, body) {
  const headers = { "Content-Type": "application/json", Authorization: `Bearer ${$("key").value}` };
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) });
  if (response.status === 401) $("key-row").hidden = false;
  const content = await response.json();
  if (!response.ok) throw new Error(response.status === 401 ? "Enter the API key." : content.error.message);
  return content;
}

function control(name, choices) {
  const options = choices.map((choice) => element("option", choice));
  const input = choices.length
    ? element("select", name === "attribute" ? [element("option"), ...options] : options)
    : element("input", [], NUMBERS.includes(name) ? { type: "number", step: "any" } : {});
  input.name = name;
  if (name === "terms") input.placeholder = "one | another";
  return element("label", [name.replace("_", " "), input]);
}

async function describe() {
  info = await call("v1/info");
  const isMedium = ["audio", "image"].includes(info.reads);
  $("model").textContent = `${info.model}, on ${info.engine}`;
  $("text-row").hidden = isMedium;
  $("file-row").hidden = !isMedium;
  if (!info.reads) $("text-name").textContent = "A template with _ for each gap, a beginning, or nothing";
  const controls = { ...info.controls, ...(info.reads ? {} : { seed: [] }) };
  $("controls").replaceChildren(...Object.entries(controls).map(([name, choices]) => control(name, choices)));
}

async function request() {
  const controls = {};
  for (const { name, value, type } of $("controls").querySelectorAll("input, select")) {
    if (value.trim()) controls[name] = type === "number" ? Number(value) : name === "terms" ? value.split("|") : value;
  }
  const { seed, ...rest } = controls;
  const [file] = $("file").files;
  if (!$("file-row").hidden && !file) throw new Error("Choose a file.");
  const source = $("file-row").hidden ? $("text").value : new Uint8Array(await file.arrayBuffer()).toBase64();
  const fresh = info.reads ? undefined : Math.floor(Math.random() * 2 ** 31);
  return { inputs: info.reads || source.trim() ? [source] : [], controls: rest, trace: !info.speaks, seed: seed ?? fresh };
}

function diff(source, edits) {
  const characters = [...source]; // offsets count code points
  let done = 0;
  const parts = edits.flatMap(({ start, end, original, replacement }) => {
    const kept = characters.slice(done, start).join("");
    done = end;
    return [kept, element("del", original), element("ins", replacement)];
  });
  return element("p", [...parts, characters.slice(done).join("")]);
}

function tree({ intent, slots }) {
  const items = slots.map(({ name, value, intents = [] }) => element("li", [`${name}: `, element("q", value), ...intents.map(tree)]));
  return element("div", [element("strong", intent), element("ul", items)]);
}

function view(row, source) {
  if (row.audio) return [element("audio", [], { controls: true, src: `data:audio/wav;base64,${row.audio}` })];
  if (row.edits) return [diff(source, row.edits)];
  return row.parse ? [tree(row.parse)] : [];
}

function pass(pieces, number, all, usual) {
  const before = all[number - 1]?.length === pieces.length ? all[number - 1] : [];
  const spans = pieces.map(([text, confidence], place) => {
    if (text === null) return element("span", " ▁▁", { className: "mask" });
    const isRevised = before[place]?.[0] && before[place][0] !== text;
    const span = element("span", text, { className: isRevised ? "token revised" : "token" });
    span.style.setProperty("--sure", confidence ?? usual);
    span.title = `${Math.round(100 * (confidence ?? usual))}%`;
    return span;
  });
  const item = element("li", spans);
  item.style.setProperty("--delay", `${number * Math.min(0.25, 2.5 / all.length)}s`);
  return item;
}

async function generate() {
  if (!info) return describe();
  const body = await request();
  const { outputs: [row], milliseconds } = await call("v1/generate", body);
  if (row.error) throw new Error(row.error);
  $("output").textContent = row.output;
  $("view").replaceChildren(...view(row, body.inputs[0]));
  const notes = [`${milliseconds} ms`, `${row.passes} ${row.passes === 1 ? "pass" : "passes"}`, `confidence ${row.confidence.toFixed(2)}`];
  if (row.cut || row.unfinished) notes.push("cut short at its length limit");
  $("figures").textContent = notes.join(" · ");
  $("passes").replaceChildren(...(row.passes_in_pieces ?? []).map((pieces, number, all) => pass(pieces, number, all, row.confidence)));
  $("passes-title").hidden = !row.passes_in_pieces;
  $("result").hidden = false;
}

async function guarded(action) {
  const button = $("form").querySelector("button");
  button.disabled = true;
  $("error").textContent = "";
  try {
    await action();
  } catch (error) {
    $("result").hidden = true;
    $("error").textContent = error.message;
  } finally {
    button.disabled = false;
  }
}

$("form").addEventListener("submit", (event) => {
  event.preventDefault();
  guarded(generate);
});
guarded(describe);
