// Look again while work is under way.

/**
 * Reload a region soon, unless it has been reloaded or left by then. A hidden tab waits.
 * @param {{ reload: (how: { quietly: boolean }) => unknown }} region @param {AbortSignal} signal Its present load's.
 */
export function lookAgain(region, signal, milliseconds = 1500) {
  setTimeout(() => {
    if (signal.aborted) return;
    if (document.hidden) lookAgain(region, signal, milliseconds);
    else region.reload({ quietly: true });
  }, milliseconds);
}
