//! `resume`, and times of day.
