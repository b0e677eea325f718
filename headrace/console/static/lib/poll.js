import { fill } from "./dom.js";
import { problem } from "./widgets.js";

/**
 * Run `task(signal)` now and then every `seconds`, until `signal` aborts. A failure is shown in `errors` until a run
 * succeeds. Runs never overlap, slow ones come less often, and a hidden tab asks for nothing.
 * Returns a function that drops the present run and starts another at once.
 */
export function poll(task, seconds, signal, errors) {
  let timer, running;

  function stop() {
    clearTimeout(timer);
    running?.abort();
  }

  async function run() {
    stop();
    if (signal.aborted || document.hidden) return;
    const mine = (running = new AbortController()).signal;
    const started = performance.now();
    let failure = null;
    await task(mine).catch((error) => (failure = error));
    if (mine.aborted) return;
    if (errors.textContent !== (failure?.message ?? "")) fill(errors, failure && problem(failure));
    timer = setTimeout(run, Math.max(seconds * 1000, Math.min(30_000, 3 * (performance.now() - started))));
  }

  signal.addEventListener("abort", stop);
  document.addEventListener("visibilitychange", run, { signal });
  queueMicrotask(run);
  return run;
}
