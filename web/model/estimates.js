// The text of sums, with their sampling errors.
import { amountText, shareText } from '../words.js';

/** @typedef {import('./samples.js').Sums} Estimate */

/**
 * As sampled_sum_variance, in profile/analysis/sampling_error.h.
 * @param {Estimate} estimate
 * @returns {number}
 */
function varianceOf({ value, independent, correlated }) {
  return independent + correlated ** 2 + (value > 0 ? independent / value : 0) ** 2;
}

/**
 * With a margin of two standard errors.
 * @param {Estimate} estimate
 * @param {string} unit
 * @returns {string}
 */
export function estimateText(estimate, unit) {
  return amountText(estimate.value, unit, 2 * Math.sqrt(varianceOf(estimate)));
}

/**
 * @param {Estimate} part
 * @param {Estimate} whole
 * @returns {string}
 */
export function estimatedShareText(part, whole) {
  const share = part.value / whole.value;
  const own = varianceOf(part);
  const rest = Math.max(whole.independent - part.independent, 0) + (whole.correlated - part.correlated) ** 2;
  return shareText(part.value, whole.value, 2 * Math.sqrt(own * (1 - share) ** 2 + rest * share ** 2) / whole.value);
}
