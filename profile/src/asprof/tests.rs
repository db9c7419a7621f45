use super::*;
use crate::options::Setting;

fn words(settings: &[Setting]) -> String {
    let word = |it: &Setting| it.value.as_ref().map_or(it.key.clone(), |value| format!("{}={value}", it.key));
    settings.iter().map(word).collect::<Vec<_>>().join(" ")
}

fn recording(text: &str) -> String {
    words(&Command::parse(text).unwrap().recording().unwrap().settings)
}

#[test]
fn keys_ignore_case_and_empty_items_are_skipped() {
    assert_eq!(recording("START,,Event=wall,Interval=10ms,"), "event=wall interval=10000000");
}
