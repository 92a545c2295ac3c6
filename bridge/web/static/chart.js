// An endpoint's recent requests, as a bar for each period: delivered below, failed on top.

import { h } from "./dom.js";
import { clock, duration, number } from "./format.js";
import { muted, row } from "./widgets.js";

const HEIGHT = 100;
const LOWEST_BAR = 2; // one failure among thousands of deliveries must still show
const BAR_WIDTH = 0.8;

export function chart({ buckets, bucket_seconds: seconds }) {
  const total = (name) => buckets.reduce((sum, bucket) => sum + bucket[name], 0);
  const peak = Math.max(...buckets.map(({ delivered, failed }) => delivered + failed));
  const height = (count) => count && Math.max(LOWEST_BAR, ((HEIGHT - LOWEST_BAR) * count) / peak);
  const span = duration(buckets.length * seconds);
  const summary = (delivered, failed) => `${number(delivered)} delivered, ${number(failed)} failed`;
  const perSecond = (peak / seconds).toLocaleString("en", { maximumSignificantDigits: 2 });

  const bar = ({ time, delivered, failed }, x) => {
    const part = (look, size, top) => h("rect", { class: look, x, y: HEIGHT - top, width: BAR_WIDTH, height: size });
    return h("g", { key: time },
      h("title", {}, `${clock(time)}: ${summary(delivered, failed)}`),
      part("slot", HEIGHT, HEIGHT),
      part("delivered", height(delivered), height(delivered)),
      part("failed", height(failed), height(delivered) + height(failed)));
  };

  return h("div", { class: "chart" },
    h("div", { class: "spread" },
      row(
        h("span", { class: "legend delivered" }, `${number(total("delivered"))} delivered`),
        h("span", { class: "legend failed" }, `${number(total("failed"))} failed`)),
      muted(peak > 0 && `The highest bar is ${perSecond} requests a second`)),
    h("svg", {
      viewBox: `0 0 ${buckets.length - 1 + BAR_WIDTH} ${HEIGHT}`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": `In the last ${span}: ${summary(total("delivered"), total("failed"))}`,
    }, buckets.map(bar)),
    h("div", { class: "spread" }, muted(`${span} ago`), muted("now")));
}
