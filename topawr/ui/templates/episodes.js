// The list of episodes, and their first frames. Their order changes only when it is asked to, never under a mark.
function makeEpisodeList(choose) {
  const filter = $("#filter"), order = $("#order"), list = $("#episodes");
  const ORDERS = {
    need: (a, b) => b.need - a.need || a.mean_weight - b.mean_weight,
    number: () => 0,
    weight: (a, b) => a.mean_weight - b.mean_weight,
    length: (a, b) => b.seconds - a.seconds,
  };
  const items = new Map();
  let filters = new Map(), listed = [];
  order.value = sessionStorage.order ?? order.value;
  const kindsOf = (row) => [...new Set(standingOf(row).map(({ kind }) => kind))];

  function listFilters(rows) {
    const tasks = new Set(rows.map((row) => row.task)), kinds = new Set(rows.flatMap(kindsOf).sort());
    const chosen = filter.value || sessionStorage.filter;
    const before = filters.get(chosen);
    filters = new Map([
      ["All", () => true],
      ["Needs a look", (row) => row.need >= 1],
      ["In doubt", isInDoubt],
      ["Not good or bad yet", (row) => !row.verdict],
      ["Good", (row) => row.verdict === "good"],
      ["Bad", (row) => row.verdict === "bad"],
      ["With cuts", (row) => row.cuts.length > 0],
      ...[...kinds].map((kind) => [`Finding: ${kindName(kind)}`, (row) => kindsOf(row).includes(kind)]),
      ...[...(tasks.size > 1 ? tasks : [])].map((task) => [`Task: ${task}`, (row) => row.task === task]),
    ]);
    if (before) filters.set(chosen, before);
    filter.replaceChildren(...[...filters].map(([name, fits]) => new Option(`${name} (${rows.filter(fits).length})`, name)));
    filter.value = filters.has(chosen) ? chosen : "All";
  }

  function chips(row) {
    const names = [row.verdict, isInDoubt(row) && "in doubt", row.cuts.length && "cut", row.isUnsaved && "not saved"];
    return [
      ...names.filter(Boolean).map((name) => element("span", name, { className: `call ${name.replace(" ", "-")}` })),
      ...kindsOf(row).map((kind) => element("span", kindName(kind), { className: "call" })),
    ];
  }

  function itemOf(row) {
    if (!items.has(row.episode)) items.set(row.episode, element("li", "", { role: "option", onclick: () => choose(row.episode) }));
    const item = items.get(row.episode);
    const look = JSON.stringify([row.spark, row.seconds, row.verdict, row.outcome, row.cuts, row.isUnsaved, kindsOf(row)]);
    if (item.look === look) return item;
    const spark = shape("svg", { class: "spark", viewBox: "0 0 100 24", preserveAspectRatio: "none" }), tags = element("div");
    spark.append(shape("polyline", { points: row.spark }));
    tags.append(...chips(row));
    item.replaceChildren(element("b", row.episode), spark, tags, element("small", `${row.seconds.toFixed(0)} s`));
    return Object.assign(item, { look, className: row.verdict ?? "" });
  }

  return {
    chips,
    numbers: () => listed,
    update(rows) {
      listFilters(rows);
      rows.forEach(itemOf);
      const judged = rows.filter((row) => row.verdict).length, needing = rows.filter((row) => row.need >= 1).length;
      $("#tally").textContent = `${rows.length} episodes · ${needing} to look at · ${judged} called good or bad`;
    },
    arrange(rows) {
      Object.assign(sessionStorage, { filter: filter.value, order: order.value });
      const chosen = rows.filter(filters.get(filter.value)).sort(ORDERS[order.value]);
      listed = chosen.map((row) => row.episode);
      list.replaceChildren(...chosen.map(itemOf));
      $("#none").hidden = chosen.length > 0;
    },
    highlight(number) {
      for (const [episode, item] of items) item.ariaSelected = episode === number;
      const item = items.get(number), top = item.offsetTop, bottom = top + item.offsetHeight - list.clientHeight;
      if (item.isConnected) list.scrollTop = Math.min(top, Math.max(list.scrollTop, bottom));  // the page itself stays
    },
  };
}

// A fixed camera shows the scene better than one on the arm.
let stillest;
const stillestCamera = async () => stillest ??= await ask(link(`/${overview.dataset}/stillest-camera`), { patient: true });

async function showStarts() {
  const cameras = $("#start-camera"), base = `/${overview.dataset}`;
  if (cameras.length !== overview.cameras.length) {
    await stillestCamera();
    cameras.replaceChildren(...overview.cameras.map((name, place) => new Option(name, place, false, place === stillest)));
  }
  const camera = cameras.value;
  $("#first-frames").replaceChildren(...[...list.numbers()].sort((a, b) => a - b).map((number) => {
    const button = element("button", "", { onclick: () => choose(number) }), caption = element("span", `${number} `);
    caption.append(...list.chips(rowOf(number)));
    button.append(picture(`${addressOf(number)}/${camera}.jpg`), caption);
    return button;
  }));
  [$("#overlaid").hidden, $("#overlaid-about").textContent] = [true, "Reading the first frames…"];
  const { picture: overlaid, count, others } = await ask(link(`${base}/starts/${camera}`), { patient: true });
  if (cameras.value !== camera) return;
  Object.assign($("#overlaid"), { src: overlaid, hidden: count < 2 });
  $("#overlaid-about").textContent = count < 2
    ? "This camera's view differs too much between episodes to lay them over each other. Try a fixed camera."
    : `The first frames of ${count} episodes, laid over each other. Where the object never started, the policy is likely to fail: record more episodes there.`
      + (others ? ` Left out, since their view is different: episodes ${others}.` : "");
}
