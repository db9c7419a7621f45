//! Reads async-profiler's text, that of `traces` and `flat`, independently of the code under test.

use crate::harness::{Collapsed, Stack};

/// The parts of the text, in samples.
#[derive(Debug, Default)]
pub struct Text {
    pub traces: Collapsed,
    /// The rows of the table, as stacks of one frame.
    pub flat: Collapsed,
}

impl Text {
    /// The error is the line that does not belong.
    pub fn parse(text: &str) -> Result<Text, String> {
        let body = text.strip_prefix("--- Execution profile ---\n").ok_or("no heading")?;
        let (counts, body) = body.split_once("\n\n").ok_or("no end of the heading")?;
        let total = counts.lines().next().and_then(|line| line.strip_prefix("Total samples       : "));
        total.and_then(|it| it.parse::<u64>().ok()).ok_or("no total")?;
        let mut parsed = Text::default();
        for line in body.lines().filter(|line| !line.is_empty()) {
            parsed.take(line).ok_or_else(|| format!("bad line: {line}"))?;
        }
        Ok(parsed)
    }

    fn take(&mut self, line: &str) -> Option<()> {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["---", _, _, _, count, "sample" | "samples"] => {
                self.traces.stacks.push(Stack { frames: Vec::new(), count: count.parse().ok()? })
            }
            [_, "percent", "samples", "top"] | ["----------", "-------", "-------", "---"] => {}
            _ if line.starts_with("  [") => {
                self.traces.stacks.last_mut()?.frames.insert(0, line.split_once("] ")?.1.to_owned())
            }
            [_, percent, count, ref name @ ..] if percent.ends_with('%') => {
                self.flat.stacks.push(Stack { frames: vec![name.join(" ")], count: count.parse().ok()? })
            }
            _ => return None,
        }
        Some(())
    }
}
