// Talks to the server. Each change is a step, which this browser keeps until the server has it, and then for undo.
const TOKEN = new URLSearchParams(location.search).get("token"), PATIENCE_MS = 10000;
const link = (path, query = {}) => `${path}?${new URLSearchParams({ ...query, token: TOKEN })}`;

// An error with `refused` is the server's answer. With any other, it is worth asking again.
async function ask(address, { content, patient } = {}) {
  const sent = content && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(content) };
  let answer, text;
  try {
    answer = await fetch(address, { ...sent, signal: patient ? null : AbortSignal.timeout(PATIENCE_MS) });
    text = await answer.text();
  } catch {
    throw new Error("topawr review does not answer. Start it again on the same port, and this page goes on.");
  }
  if (answer.ok) return text ? JSON.parse(text) : null;
  if (answer.status === 403) throw new Error("This link is no longer valid. Open the one that topawr review printed.");
  const fault = answer.status === 409 && JSON.parse(text);
  throw Object.assign(new Error(fault ? `${fault.error} ${fault.remedy}` : "That failed. The terminal says why."), { refused: true });
}

// A step has its `change` for the server, and what its episode's row `was` and `becomes` on the page.
// Its `state` is "waiting", and then "saved" or "refused". Any tab sends it, but only its own tab undoes it.
function makeSteps() {
  const PREFIX = "topawr step ", MOST_SAVED = 200, LATE_MS = 1500;
  const tab = sessionStorage.tab ??= Math.random().toString(36).slice(2);
  const get = (id) => JSON.parse(localStorage.getItem(PREFIX + id));
  const put = (step) => localStorage.setItem(PREFIX + step.id, JSON.stringify(step));
  const update = (id, fields) => get(id) && put({ ...get(id), ...fields });
  const forget = ({ id }) => localStorage.removeItem(PREFIX + id);
  const all = () => Object.keys(localStorage).filter((key) => key.startsWith(PREFIX)).sort()
    .map((key) => get(key.slice(PREFIX.length))).filter(Boolean);
  const isHere = (step) => step.dataset === overview?.dataset;
  const waiting = () => all().filter((step) => step.state === "waiting" && isHere(step));

  function add(fields) {
    const earlier = all(), time = Math.max(Date.now(), (earlier.at(-1)?.time ?? 0) + 1);
    earlier.filter((step) => step.state === "saved").slice(0, -MOST_SAVED).forEach(forget);
    put({ ...fields, id: `${time}-${tab}`, time, tab, dataset: overview.dataset, title: overview.title, state: "waiting" });
  }

  // Gives the step that is taken back, if there is one.
  function undo() {
    const step = all().findLast((made) => made.tab === tab && isHere(made) && made.canUndo);
    if (!step) return null;
    update(step.id, { canUndo: false });
    add({ episode: step.episode, text: `undo "${step.text}"`, undoes: step.id, becomes: step.was });
    return step;
  }

  // Gives the overview after the step, if it was saved.
  async function send(step) {
    const { id, episode } = step, undone = step.undoes && get(step.undoes);
    if (step.undoes && undone?.state !== "saved") return [step, undone].filter(Boolean).forEach(forget);
    const change = undone ? { action: "undo", before: undone.before, after: undone.after } : step.change;
    try {
      const answer = await ask(link(`/${step.dataset}/marks`), { content: { ...change, id, episode } });
      update(id, { state: "saved", before: answer.before, after: answer.after });
      if (JSON.stringify(answer.before) === JSON.stringify(answer.after)) update(id, { canUndo: false });
      say(undone ? `Undone. Episode ${episode}: ${undone.text}.` : `Saved. Episode ${episode}: ${step.text}.`);
      return answer.overview;
    } catch (error) {
      if (!error.refused) throw error;
      update(id, { state: "refused", fault: error.message, canUndo: false });
      complain(error);
    }
  }

  return {
    add, undo, send, waiting, isHere, forget,
    retry: ({ id, undoes }) => update(id, { state: "waiting", canUndo: !undoes }),
    // Those that the user has to be told of. A step is usually saved too soon for that.
    unsaved: (isLost) => all().filter((step) => step.state === "refused"
      || (step.state === "waiting" && (isLost || Date.now() > step.time + LATE_MS))),
  };
}

function listUnsaved(root, unsaved) {
  const name = (step) => `episode ${step.episode}${steps.isHere(step) ? "" : ` of ${step.title}`}: ${step.text}`;
  const button = (text, act, step) => element("button", text, { className: "small", onclick() { act(step); sendSoon(); } });
  const coming = unsaved.filter((step) => step.state === "waiting" && steps.isHere(step));
  const lines = unsaved.filter((step) => !coming.includes(step)).map((step) => {
    const line = element("p", `Not saved: ${name(step)}. ${step.fault ?? "The dataset has changed, or is another one."}`);
    if (steps.isHere(step)) line.append(button("Try again", steps.retry, step));
    line.append(button("Forget it", steps.forget, step));
    return line;
  });
  const kept = "This browser keeps each mark, and saves it as soon as it can.";
  if (coming.length) lines.unshift(element("p", `Not saved yet: ${coming.map(name).join("; ")}. ${kept}`));
  root.replaceChildren(...lines);
  root.hidden = !lines.length;
}
