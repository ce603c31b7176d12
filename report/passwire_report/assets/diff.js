// One function's side-by-side diff. Rows are drawn only when they are opened.
const CONTEXT_ROWS = 3;
const ROWS_AT_ONCE = 400;
const MOST_LINE_PAIRS = 10000;

const linesOf = (text) =>
  data.texts[text].map((line, at) => " ".repeat(data.indents[text][at]) + data.lines[line]);

// Within a changed stretch, puts each line beside the one that it most resembles, keeping order.
function pairUp(left, right) {
  const count = Math.max(left.length, right.length);
  if (!left.length || !right.length || left.length * right.length > MOST_LINE_PAIRS) {
    return Array.from({ length: count }, (_, k) => [left[k], right[k]]);
  }
  const [ours, theirs] = [left, right].map((side) =>
    side.map(({ line }) => new Set(line.slice(0, 400).match(/\w+/g))));
  const likeness = (i, j) => {
    const shared = [...ours[i]].filter((word) => theirs[j].has(word)).length;
    return 0.01 + (shared / (ours[i].size + theirs[j].size - shared || 1)) ** 2;
  };
  const best = Array.from({ length: left.length + 1 }, () => new Float64Array(right.length + 1));
  for (let i = left.length - 1; i >= 0; i--) {
    for (let j = right.length - 1; j >= 0; j--) {
      best[i][j] = Math.max(best[i + 1][j + 1] + likeness(i, j), best[i + 1][j], best[i][j + 1]);
    }
  }
  const pairs = [];
  for (let i = 0, j = 0; i < left.length || j < right.length; ) {
    if (i === left.length) pairs.push([undefined, right[j++]]);
    else if (j === right.length) pairs.push([left[i++], undefined]);
    else if (best[i][j] === best[i + 1][j + 1] + likeness(i, j)) pairs.push([left[i++], right[j++]]);
    else if (best[i][j] === best[i + 1][j]) pairs.push([left[i++], undefined]);
    else pairs.push([undefined, right[j++]]);
  }
  return pairs;
}

// Runs of `same` match but for indentation, and a shifted line counts as changed only if none other is.
function rowsOf(diff) {
  const [before, after] = [diff.before, diff.after].map((text) =>
    linesOf(text).map((line, index) => ({ line, number: index + 1 })));
  const rows = [];
  let [i, j] = [0, 0];
  for (const [left, right, size] of [...diff.same, [before.length, after.length, 0]]) {
    for (const sides of pairUp(before.slice(i, left), after.slice(j, right))) {
      rows.push({ sides, changed: true });
    }
    for (let k = 0; k < size; k++) rows.push({ sides: [before[left + k], after[right + k]] });
    [i, j] = [left + size, right + size];
  }
  if (!rows.some((row) => row.changed)) {
    for (const row of rows) row.changed = row.sides[0].line !== row.sides[1].line;
  }
  return rows;
}

function cellsOf({ sides, changed }, columns) {
  const tokens = sides.map((side) => (side ? tokensOf(side.line) : []));
  if (changed && sides[0] && sides[1]) markDifferences(...tokens);
  return columns.flatMap((column) => {
    const side = sides[column];
    const state = !side ? "absent" : changed ? ["removed", "added"][column] : "";
    const number = element("div", `number ${state}${column === columns[0] ? "" : " right"}`, side && String(side.number));
    return [number, codeCell(side?.line ?? "", tokens[column], state)];
  });
}

function gap(label, draw) {
  const button = element("button", "gap", label);
  button.addEventListener("click", () => {
    document.getElementById("detail").focus({ preventScroll: true });
    button.replaceWith(draw());
  });
  return button;
}

function drawRows(rows, columns, folds) {
  const drawn = document.createDocumentFragment();
  const near = (at) => rows.slice(Math.max(0, at - CONTEXT_ROWS), at + CONTEXT_ROWS + 1);
  for (let at = 0, count = 0; at < rows.length; count++) {
    if (count === ROWS_AT_ONCE) {
      const rest = rows.slice(at);
      drawn.append(gap(`Show more (${counted(rest.length, "line")})`, () => drawRows(rest, columns, folds)));
      break;
    }
    let end = at;
    while (folds && end < rows.length && !near(end).some((row) => row.changed)) end++;
    if (end - at > 1) {
      const hidden = rows.slice(at, end);
      drawn.append(gap(`Show ${counted(hidden.length, "unchanged line")}`, () => drawRows(hidden, columns, false)));
      at = end;
    } else drawn.append(...cellsOf(rows[at++], columns));
  }
  return drawn;
}

// With `isInput`, the function is shown as it is, and not as a change.
function functionView(name, diff, isInput, open) {
  const [before, after] = [diff.before, diff.after].map((text) => data.texts[text].length);
  const same = diff.same.reduce((sum, [, , size]) => sum + size, 0);
  const tally = isInput
    ? element("span", "tally dim", counted(before, "line"))
    : element("span", "tally", element("ins", "", `+${after - same}`), element("del", "", `−${before - same}`));
  const fate = isInput || (before && after) ? "" : before ? " (removed)" : " (new)";
  const view = element("details", "function", element("summary", "", tally, name, element("span", "dim", fate)));
  const draw = () => {
    const columns = [before, after].flatMap((length, column) => (length ? [column] : []));
    const rows = rowsOf(diff).map((row) => (isInput ? { sides: row.sides } : row));
    const heads = columns.length === 2 ? ["Before", "After"].map((side) => element("div", "side", side)) : [];
    view.append(element("div", heads.length ? "diff" : "diff single", ...heads, drawRows(rows, columns, !isInput)));
  };
  if (open) draw();
  else view.addEventListener("toggle", draw, { once: true });
  view.open = open;
  return view;
}
