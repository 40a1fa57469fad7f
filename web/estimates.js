// Sums with their sampling errors, and their text.
import { amountText, shareText } from './words.js';

/**
 * @typedef {import('./stacks.js').Tally} Tally
 * @typedef {{independent: Tally, correlated: Tally}} Errors as in profile/analysis/sampling_error.h
 * @typedef {{value: number, independent: number, correlated: number}} Estimate
 */

/**
 * @param {Tally} tally
 * @param {Errors | null} errors
 * @param {keyof Tally} part
 * @param {number[]} indexes
 * @returns {Estimate} of their sum
 */
export function estimateOf(tally, errors, part, indexes) {
  const sum = (/** @type {Tally} */ of) => indexes.reduce((soFar, index) => soFar + of[part][index], 0);
  return {
    value: sum(tally),
    independent: errors ? sum(errors.independent) : 0,
    correlated: errors ? sum(errors.correlated) : 0,
  };
}

/**
 * With a margin of two standard errors.
 * @param {Estimate} estimate
 * @param {string} unit
 * @returns {string}
 */
export function estimateText({ value, independent, correlated }, unit) {
  return amountText(value, unit, 2 * Math.sqrt(independent + correlated ** 2));
}

/**
 * @param {Estimate} part
 * @param {Estimate} whole
 * @returns {string}
 */
export function estimatedShareText(part, whole) {
  const share = part.value / whole.value;
  const own = part.independent + part.correlated ** 2;
  const rest = Math.max(whole.independent - part.independent, 0) + (whole.correlated - part.correlated) ** 2;
  return shareText(part.value, whole.value, 2 * Math.sqrt(own * (1 - share) ** 2 + rest * share ** 2) / whole.value);
}
