//! The `-f PAGE.html` of `diff` and `compare`.

use jprof_profile::analysis::Difference;
use jprof_profile::formats::flamegraph::{self, Pair};
use jprof_profile::model::Origin;
use jprof_profile::options::{Format, View};
use jprof_profile::output::{Sink, file_name};

use crate::console;
use crate::exit::usage;

/// The pages to write, checked before any work is done.
pub struct ComparisonPages(Vec<(String, Sink)>);

impl ComparisonPages {
    /// Checks that each file is a page and can be written.
    pub fn open(files: &[String]) -> anyhow::Result<ComparisonPages> {
        let open = |name: &String| match Format::of_file(name) {
            Some((Format::Flamegraph, _)) => {
                Ok((name.clone(), Sink::open(file_name(name, &Origin::default())?)?))
            }
            _ => Err(usage(format!(
                "cannot write {name}: a comparison is drawn as a page; end its name in .html, or use --json"
            ))),
        };
        files.iter().map(open).collect::<anyhow::Result<_>>().map(ComparisonPages)
    }

    /// Whether no page was asked for.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Draws the pair in each file. `%p` and `%t` are those of the second side.
    pub fn write(self, pair: &Pair, difference: &Difference, view: &View) -> anyhow::Result<()> {
        for (name, mut sink) in self.0 {
            let path = file_name(&name, &pair.sides[1].profile.origin)?;
            if sink.path().is_some_and(|checked| checked != path) {
                sink = Sink::open(path)?;
            }
            sink.write(|out| flamegraph::write_difference(pair, difference, view, out))?;
            sink.path().into_iter().for_each(|path| console::note(format_args!("wrote {}", path.display())));
        }
        Ok(())
    }
}
