// The pane about the selected pass.
const LINES_OPEN_AT_FIRST = 250;
const PLACES = {
  server: "Ran on the server",
  client: "Ran on the client",
  cache: "From the cache, first computed",
};
const SKIPS = {
  disabled: "Skipped, because it is in disabled_pass.",
  opt_level: "Skipped, because its opt_level is above the context's.",
};

function story(pass) {
  const [, total, own] = pass.times;
  if (pass.status === "skipped") return SKIPS[pass.reason];
  if (pass.status === "vetoed") return "Skipped, because it was vetoed, as by an instrument's should_run.";
  if (pass.status === "failed") {
    const place = `Started on the ${pass.where === "client" ? "client" : "server"}`;
    return `${place} and did not finish.${pass.index === data.failed ? " This is where the run failed." : ""}`;
  }
  const share = `${((100 * total) / (data.seconds || 1)).toFixed(1)}% of the run`;
  const itself = pass.children.length ? `, ${duration(own)} in itself` : "";
  const effect = pass.changed ? "" : " It left the IR as it was.";
  return `${PLACES[pass.where]} in ${duration(total)} (${share}${itself}).${effect}`;
}

function messageView([kind, text], speaker) {
  const known = ["error", "warning", "remark"].includes(kind) ? kind : "";
  const label = element("span", `pill ${known}`, kind);
  return element("div", "message", label, element("pre", "", text), speaker && element("span", "dim", speaker));
}

function messagesUnder(pass, selected = pass) {
  const own = (pass.messages ?? []).map((each) => messageView(each, pass !== selected && pass.name));
  return own.concat(pass.children.flatMap((child) => messagesUnder(child, selected)));
}

function titled(title, views) {
  return views.length ? [element("h3", "", title), ...views] : [];
}

function codeViews(pass) {
  const isInput = pass.index === data.failed;
  if (!pass.changed && !isInput) return [];
  if (pass.functionCount === undefined) {
    return [element("p", "left-out", "This pass's IR is left out of the page. In Python, see trace.diff and trace.before.")];
  }
  if (!pass.functionCount) {
    return isInput ? [] : [element("p", "dim", "It changed something that the printed IR does not show.")];
  }
  const functions = pass.functions ?? [];
  let room = LINES_OPEN_AT_FIRST;
  const views = functions.map(([name, index]) => {
    const diff = data.diffs[index];
    const view = functionView(name, diff, isInput, room > 0);
    room -= Math.max(data.texts[diff.before].length, data.texts[diff.after].length);
    return view;
  });
  const missing = pass.functionCount - functions.length;
  const leftOut = `${counted(missing, "function")} left out of the page. In Python, trace.${isInput ? "before" : "diff"}(${pass.index}) has all.`;
  const title = isInput ? "Its input" : `Changed ${counted(pass.functionCount, "function")}`;
  return titled(title, missing ? [element("p", "left-out", leftOut), ...views] : views);
}

function showDetail(pass) {
  const pane = document.getElementById("detail");
  const plain = (messages) => messages.map((each) => messageView(each));
  const saidInside = new Set((pass?.messages ?? []).map(([, text]) => text));
  const ofFailure = data.diagnostics.filter(([, text]) => !saidInside.has(text));
  pane.replaceChildren(
    element("h2", "", pass?.name ?? "No pass ran"),
    element("p", "dim", pass && story(pass)),
    ...titled("Diagnostics", plain(data.failed === null || pass?.index === data.failed ? ofFailure : [])),
    ...titled("Messages", pass ? messagesUnder(pass) : []),
    ...titled("Messages from outside any pass", plain(pass?.parent && pass.index !== data.failed ? [] : data.messages)),
    ...(pass ? codeViews(pass) : []),
  );
  pane.scrollTop = 0;
}
