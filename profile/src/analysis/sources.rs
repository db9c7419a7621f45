//! Finds the source text of a profile's lines under the folders that the user names.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::Line;
use crate::encoding::{self, InvalidText, TextReader};

const EXTENSIONS: [&str; 5] = ["java", "kt", "scala", "groovy", "clj"];
const LARGEST_FILE: u64 = 16 << 20;

/// The source files under some folders. A profile's names only ever pick among these; none is opened as a path.
#[derive(Debug, Default)]
pub struct Sources {
    by_stem: FxHashMap<OsString, Vec<PathBuf>>,
    texts: FxHashMap<String, Vec<String>>,
    warnings: Vec<String>,
}

impl Sources {
    /// Adds the files at any depth under a folder, but not those in hidden folders or behind links to folders.
    pub fn add(&mut self, root: &Path) -> io::Result<()> {
        root.read_dir()?;
        let mut folders = vec![root.to_owned()];
        while let Some(folder) = folders.pop() {
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                let path = entry.path();
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.extend((!entry.file_name().as_encoded_bytes().starts_with(b".")).then_some(path));
                } else if let (Some(stem), Some(extension)) = (path.file_stem(), path.extension())
                    && EXTENSIONS.iter().any(|known| extension == *known)
                {
                    self.by_stem.entry(stem.to_owned()).or_default().push(path);
                }
            }
        }
        Ok(())
    }

    /// The lines of a [`Line::file`]; none if it was not found.
    pub fn text(&mut self, file: &str) -> &[String] {
        if !self.texts.contains_key(file) {
            let lines = self.find(Path::new(file)).unwrap_or_default();
            self.texts.insert(file.to_owned(), lines);
        }
        &self.texts[file]
    }

    /// Fills in each line's `source`, and returns how many were found.
    pub fn annotate(&mut self, lines: &mut [Line]) -> usize {
        for line in lines.iter_mut() {
            line.source = self.text(&line.file).get((line.line as usize).wrapping_sub(1)).cloned();
        }
        lines.iter().filter(|line| line.source.is_some()).count()
    }

    /// A sentence for each file that was used and is not valid text, since the last call.
    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }

    /// Folders need not mirror packages, so it is the file's own `package` line that must agree.
    fn find(&mut self, wanted: &Path) -> Option<Vec<String>> {
        let package = wanted.parent()?.to_string_lossy().replace('/', ".");
        let stem = wanted.file_stem()?.to_str()?;
        // Kotlin puts the top-level functions of Main.kt in the class MainKt.
        let stems = [Some(stem), stem.strip_suffix("Kt")].into_iter().flatten();
        let mut candidates: Vec<&PathBuf> =
            stems.filter_map(|stem| self.by_stem.get(&OsString::from(stem))).flatten().collect();
        candidates.sort_by_key(|&path| (!path.ends_with(wanted), path));
        candidates.into_iter().find_map(|path| {
            path.metadata().ok().filter(|found| found.is_file() && found.len() <= LARGEST_FILE)?;
            let bytes = std::fs::read(path).ok()?;
            let lines: Vec<String> = encoding::decode_lossy(&bytes).lines().map(str::to_owned).collect();
            let declared = lines.iter().find_map(|line| line.trim_start().strip_prefix("package "));
            let declared = declared.and_then(|rest| rest.trim().split([';', ' ']).next()).unwrap_or("");
            if declared != package && (package.is_empty() || !path.ends_with(wanted)) {
                return None;
            }
            let error = io::copy(&mut TextReader::new(&bytes[..]), &mut io::sink()).err();
            if let Some(invalid) = error.as_ref().and_then(InvalidText::of) {
                let warning = format!("{}: {}", path.display(), invalid.explain(Some(path), 0));
                self.warnings.extend((!self.warnings.contains(&warning)).then_some(warning));
            }
            Some(lines)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_known_by_its_package_and_not_by_its_name_alone() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(root.path().join("src/main")).unwrap();
        std::fs::write(root.path().join("src/main/List.java"), "\u{feff}package shop.cart;\r\nclass List {}")
            .unwrap();
        let mut sources = Sources::default();
        sources.add(root.path()).unwrap();
        assert_eq!(sources.text("shop/cart/List.java"), ["package shop.cart;", "class List {}"]);
        assert!(sources.text("java/util/List.java").is_empty() && sources.text("List.java").is_empty());
    }

    #[test]
    fn a_file_that_is_not_valid_text_is_shown_with_a_warning() {
        let root = tempfile::tempdir().unwrap();
        std::fs::write(root.path().join("A.java"), b"class A {\n// \xe9\n}").unwrap();
        std::fs::write(root.path().join("B.java"), b"\xff\xfe\xe9\0").unwrap();
        let mut sources = Sources::default();
        sources.add(root.path()).unwrap();
        assert_eq!(sources.text("A.java")[1], "// \u{fffd}");
        assert_eq!(sources.text("B.java"), ["é"]);
        let [warning] = sources.take_warnings().try_into().unwrap();
        assert!(warning.contains("A.java: line 2 is not valid UTF-8") && warning.contains("`iconv"));
    }
}
