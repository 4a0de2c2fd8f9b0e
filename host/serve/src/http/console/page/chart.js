// Plots the rate and the latency of calls, second by second.

import { count, duration, h, refresh, svg } from "./dom.js";

const SECONDS = 60;
const RATE_SECONDS = 10;

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const callsIn = (durations) => sum(durations.map(([, calls]) => calls));
const thisSecond = () => Math.floor(Date.now() / 1000);

/** In milliseconds, from pairs of microseconds and a count. */
function percentile(durations, fraction) {
  let left = callsIn(durations) * fraction;
  return durations.toSorted(([a], [b]) => a - b).find(([, calls]) => (left -= calls) <= 0)[0] / 1000;
}

function figure(title, figures, legend, ticks, marks) {
  const line = (y) => svg("line", { class: "grid", x1: 0, x2: SECONDS, y1: y, y2: y });
  const label = `${title} in the last ${SECONDS} seconds`;
  return h(
    "figure.card",
    null,
    h(
      "figcaption",
      null,
      h("h2", null, title),
      h(
        "span.legend",
        null,
        legend.map(([tone, name]) => h(`span.${tone}`, null, name)),
      ),
    ),
    h(
      "p.figures",
      null,
      figures.map(([value, unit]) => h("span", null, h("b", null, value), " ", unit)),
    ),
    h(
      "div.plot",
      null,
      h(
        "div.ticks",
        { "aria-hidden": "true" },
        ticks.map((tick) => h("span", null, tick)),
      ),
      svg(
        "svg",
        { viewBox: `0 0 ${SECONDS} 100`, preserveAspectRatio: "none", role: "img", "aria-label": label },
        [0, 50, 100].map(line),
        marks,
      ),
      h("div.times", { "aria-hidden": "true" }, h("span", null, `${SECONDS} s ago`), h("span", null, "now")),
    ),
  );
}

function rate(samples) {
  const counts = samples.map((it) => callsIn(it.durations));
  const peak = Math.max(2, ...counts);
  const top = [2, 4, 6, 10].map((it) => it * 10 ** Math.floor(Math.log10(peak))).find((it) => it >= peak);
  const bar = (tone, x, calls) => {
    const height = Math.max(2, (calls / top) * 100);
    return calls > 0 && svg("rect", { class: tone, x: x + 0.15, width: 0.7, y: 100 - height, height });
  };
  const bars = samples.map((it, x) => [bar("first", x, counts[x]), bar("failures", x, it.errors)]);
  // The last second is not over yet.
  const recent = sum(counts.slice(-RATE_SECONDS - 1, -1)) / RATE_SECONDS;
  const errors = sum(samples.map((it) => it.errors));
  const figures = [
    [recent.toLocaleString("en"), "calls/s"],
    [sum(counts).toLocaleString("en"), "in the last minute"],
    count(errors, "error").split(" "),
  ];
  const ticks = [top, top / 2, 0].map((it) => it.toLocaleString("en"));
  return figure(
    "Rate",
    figures,
    [
      ["first", "calls"],
      ["failures", "errors"],
    ],
    ticks,
    bars,
  );
}

/** The scale is logarithmic, since one slow call would flatten all others. */
function latency(samples) {
  const all = samples.flatMap((it) => it.durations);
  const at = (fraction) => samples.map((it) => it.durations.length && Math.log10(percentile(it.durations, fraction)));
  const [medians, tails] = [at(0.5), at(0.95)];
  const hasCalls = (_, x) => samples[x]?.durations.length > 0;
  const low = all.length ? Math.floor(Math.min(...medians.filter(hasCalls))) : 0;
  const decades = 2 * Math.max(1, Math.ceil((Math.max(...tails.filter(hasCalls)) - low) / 2));
  const line = (tone, values) => {
    const point = (value, x) =>
      `${hasCalls(0, x - 1) ? "L" : "M"}${x + 0.5} ${100 - ((value - low) / decades) * 100}h0`;
    const points = values.map((value, x) => (hasCalls(0, x) ? point(value, x) : ""));
    const alone = points.filter((_, x) => !hasCalls(0, x - 1) && !hasCalls(0, x + 1));
    return [
      svg("path", { class: tone, d: points.join("") }),
      svg("path", { class: `${tone} dots`, d: alone.join("") }),
    ];
  };
  const overall = (fraction) => (all.length ? duration(percentile(all, fraction)) : "–");
  const figures = [
    [overall(0.5), "median"],
    [overall(0.95), "95th percentile"],
  ];
  const ticks = [decades, decades / 2, 0].map((it) => duration(10 ** (low + it)).replace(/ min.*/, " min"));
  return figure(
    "Latency",
    figures,
    [
      ["first", "median"],
      ["second", "95th"],
    ],
    ticks,
    [line("second", tails), line("first", medians)],
  );
}

export function charts() {
  const node = h("div.charts");
  const bySecond = new Map();
  const sampleAt = (second) => bySecond.get(second) ?? { errors: 0, durations: [] };

  function add({ errors, durations }) {
    const [now, sample] = [thisSecond(), sampleAt(thisSecond())];
    bySecond.set(now, { errors: sample.errors + errors, durations: [...sample.durations, ...durations] });
    for (const second of bySecond.keys()) if (second <= now - SECONDS) bySecond.delete(second);
  }

  function update() {
    const first = thisSecond() - SECONDS + 1;
    const samples = Array.from({ length: SECONDS }, (_, at) => sampleAt(first + at));
    refresh(node, rate(samples), latency(samples));
  }

  return { node, add, update };
}
