// Answers the question in the page's address. reports/works.py has the same rules for the terminal,
// and reports/case_sets.py describes how the cases are stored.
(() => {
  const byId = id => document.getElementById(id);
  const data = JSON.parse(byId("data").textContent);
  const everyOp = data.backends.flatMap(backend => backend.ops);
  const opNames = [...new Set(everyOp.map(op => op.name))];
  const tones = {
    "passed": "passed", "passed in part": "partial", "failed": "failed", "excused": "known",
    "not tried": "untried", "not recorded": "untried",
  };
  let newestQuestion = 0;

  function element(tag, properties, ...children) {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  }

  function readAddress() {
    const fields = new URLSearchParams(location.hash.slice(1));
    const list = name => (fields.get(name) || "").split(",").filter(Boolean);
    return {
      op: fields.get("op") || opNames[0] || "", dtype: fields.get("dtype") || "",
      with: list("with"), without: list("without"),
    };
  }

  function ask(changes) {
    const fields = Object.entries({ ...readAddress(), ...changes }).filter(([, value]) => value.length);
    location.hash = fields.map(([name, value]) => `${name}=${[value].flat().map(encodeURIComponent)}`).join("&");
  }

  async function unpack(text) {
    const compressed = Uint8Array.from(atob(text), letter => letter.charCodeAt(0));
    const stream = new Blob([compressed]).stream().pipeThrough(new DecompressionStream("deflate"));
    return new Uint8Array(await new Response(stream).arrayBuffer());
  }

  async function countCases(op, status, wanted, unwanted) {
    if (!op?.cases?.[status]) return 0;
    const bytes = await unpack(op.cases[status]);
    const width = (op.traits.length >> 3) + 1;
    const placesOf = names => names.map(name => op.traits.indexOf(name));
    const [present, absent] = [placesOf(wanted), placesOf(unwanted)];
    let count = 0;
    for (let start = 0; start < bytes.length; start += width) {
      const has = place => place >= 0 && (bytes[start + (place >> 3)] >> (place & 7)) & 1;
      count += present.every(has) && !absent.some(has);
    }
    return count;
  }

  function inAWord(counts) {
    if (counts.failed || counts.known) return counts.failed ? "failed" : "excused";
    if (counts.passed) return counts.unsupported || counts.fell_back ? "passed in part" : "passed";
    return data.statuses.find(([status]) => counts[status])?.[1] ?? "not tried";
  }

  async function rowFor(backend, question) {
    const op = backend.ops.find(op => op.name === question.op);
    const wanted = [question.dtype, ...question.with].filter(Boolean);
    const counts = {};
    for (const [status] of data.statuses) counts[status] = await countCases(op, status, wanted, question.without);
    const word = op && !op.cases ? "not recorded" : inAWord(counts);
    const cells = data.statuses.map(([status, label]) => {
      const cell = element("td", { className: counts[status] ? "count" : "count quiet zero" }, counts[status].toLocaleString("en"));
      cell.dataset.label = label;
      return cell;
    });
    const findings = counts.failed ? op.findings.filter(finding => wanted.every(name => finding.traits.includes(name))) : [];
    const links = findings.map(({ number, title }) => element("a", { href: `${backend.page}#finding-${number}` }, `${number}. ${title}`));
    if (counts.known) links.push(element("a", { href: `${backend.page}#deviations` }, "known deviations"));
    return element(
      "tr", {},
      element("th", {}, element("a", { href: backend.page }, backend.name)),
      element("td", {}, element("span", { className: `pill ${tones[word] ?? "refused"}` }, word)),
      ...cells,
      element("td", {}, ...links),
    );
  }

  function fill(select, names, value, labelOf = name => name) {
    select.replaceChildren(...names.map(name => new Option(labelOf(name), name)));
    select.value = names.includes(value) ? value : names[0];
  }

  function showChoices(question) {
    const ops = everyOp.filter(op => op.name === question.op);
    const known = new Set(ops.flatMap(op => [...op.traits, ...op.ruledOut]));
    const chosen = [...question.with, ...question.without];
    fill(byId("op"), [...new Set([...opNames, question.op])], question.op);
    fill(byId("dtype"), [...new Set(["", ...data.dtypes, question.dtype])], question.dtype, name => name || "any");
    const offered = [...known].filter(name => !data.dtypes.includes(name) && !chosen.includes(name));
    fill(byId("trait"), offered.sort(), byId("trait").value);
    showMeaning();
    byId("chosen").replaceChildren(...["with", "without"].flatMap(side => question[side].map(name => {
      const label = side === "with" ? name : `not ${name}`;
      const remove = () => {
        byId("trait").focus();
        ask({ [side]: question[side].filter(other => other !== name) });
      };
      return element("button", { type: "button", title: data.meanings[name] ?? "", ariaLabel: `remove ${label}`, onclick: remove }, `${label} ×`);
    })));
    const unknown = chosen.filter(name => !known.has(name));
    byId("unknown").hidden = !unknown.length;
    byId("unknown").textContent = `No case of ${question.op} here has ${unknown.join(" or ")}.`;
    const terms = [question.dtype, ...question.with, ...question.without.map(name => `not ${name}`)].filter(Boolean);
    const quoted = text => /^\w+$/.test(text) ? text : `'${text.replaceAll("'", "")}'`;
    byId("command").textContent = `poolcert query ${quoted(terms.join(" and ") || "always")} --op ${quoted(question.op)}`;
  }

  function showMeaning() {
    const name = byId("trait").value;
    byId("meaning").textContent = data.meanings[name] ? `${name}: ${data.meanings[name]}` : "";
  }

  async function show() {
    const number = ++newestQuestion;
    const question = readAddress();
    byId("answers").ariaBusy = "true";
    showChoices(question);
    const rows = await Promise.all(data.backends.map(backend => rowFor(backend, question)));
    if (number !== newestQuestion) return;
    byId("answers").tBodies[0].replaceChildren(...rows);
    byId("answers").ariaBusy = "false";
  }

  for (const name of ["op", "dtype"]) byId(name).onchange = () => ask({ [name]: byId(name).value });
  for (const side of ["with", "without"]) {
    byId(side).onclick = () => byId("trait").value && ask({ [side]: [...readAddress()[side], byId("trait").value] });
  }
  byId("trait").onchange = showMeaning;
  addEventListener("hashchange", show);
  show();
})();
