// The first page: what needs attention, and a map of the flow. It is kept up to date.

import { list } from "../api.js";
import { h } from "../dom.js";
import { live } from "../freshness.js";
import { heading } from "../parts.js";
import { MOST_IDS } from "../remedies.js";
import { session } from "../session.js";
import { attentionCard } from "./attention.js";
import { flowMap } from "./flow.js";
import { loadQueues, noQueues, tiles } from "./queues.js";

/** @param {Visit} visit */
export async function overviewPage({ memory }) {
  /** @type {Port[]} */
  const ports = session.isAdmin ? await list("rules/ports") : [];
  const content = await live(async (update) => {
    /** @type {[Awaited<ReturnType<typeof loadQueues>>, Connector[], Batch[], Expectation[]]} */
    const [loaded, connectors, batches, answers] = await Promise.all([
      loadQueues(),
      list("connectors"),
      list("batches"),
      session.isAdmin ? list("expectations", { state: ["overdue", "rejected", "unmatched"], limit: MOST_IDS }) : [],
    ]);
    const { queues, throughput } = loaded;
    if (!queues.length && !connectors.length) return noQueues();
    const parts = [
      attentionCard({ ...loaded, connectors, batches, answers, ports }, memory, update),
      flowMap(queues, connectors, ports, throughput, update),
    ];
    return [tiles(queues), h("div.page", parts)];
  });
  return [heading("Overview", "What needs attention, and how messages flow."), content];
}
