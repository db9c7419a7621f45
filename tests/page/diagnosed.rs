//! Diagnoses of the other known profiles, written by hand, with every kind of proof among them.

use jprof_profile::analysis::diagnosis::{Cause, Diagnosis, Finding, Proof, Unchecked};
use jprof_profile::model::{EventId, ThreadState};

use super::MARKUP;

/// `lines` has the stack from the root, with `;` between its frames.
fn finding(cause: Cause, method: Option<&str>, lines: &str, proof: Proof) -> Finding {
    let lines: Vec<String> = lines.split_terminator(';').map(String::from).collect();
    Finding {
        cause,
        method: method.map(String::from),
        stack: lines.iter().map(|line| line.split(':').next().unwrap().to_owned()).collect(),
        percent: 62.0,
        error: method.map(|_| 3.2),
        text: format!("This is the finding of {}, with its evidence.", cause.name()),
        next: format!("jprof -d 30 -f {}.html 4121", cause.name()),
        own: lines.iter().map(|line| line.starts_with("shop.")).collect(),
        lines,
        proof,
    }
}

fn graph(event: u16) -> Proof {
    Proof::Graph { event: EventId(event), states: Vec::new(), label: None }
}

/// With no findings, it is that of a healthy JVM.
pub fn diagnosis(findings: Vec<Finding>) -> Diagnosis {
    let unchecked = [
        (Cause::Pinning, "the JDK has no virtual threads"),
        (Cause::HeapLeak, "the recording is too short"),
        (Cause::NativeLeak, "the recording is too short"),
    ];
    Diagnosis {
        findings,
        checked: Cause::ALL.into_iter().filter(|cause| unchecked.iter().all(|it| it.0 != *cause)).collect(),
        unchecked: unchecked.map(|(cause, reason)| Unchecked { cause, reason: reason.into() }).into(),
        notes: vec!["The JVM was still warming up.".into()],
        ..Diagnosis::default()
    }
}

pub fn of_stalled() -> Diagnosis {
    let rebuilding = "shop.Reports.rebuild:7;java.net.Socket.read";
    diagnosis(vec![
        finding(Cause::Lock, Some("shop.Reports.rebuild"), rebuilding, graph(2)),
        finding(Cause::Throttled, None, "", Proof::Timeline),
        finding(Cause::Deadlock, Some("shop.Bank.debit"), "shop.Bank.debit", Proof::Timeline),
        finding(Cause::Cpu, Some("shop.Web.render"), "shop.Web.render", graph(0)),
    ])
}

pub fn of_requests() -> Diagnosis {
    let label = Some(("endpoint".into(), "GET /cart".into()));
    let queries = Proof::Graph { event: EventId(0), states: vec![ThreadState::Io], label };
    let orders = format!("{}shop.Web.orders:31;shop.Db.query:9", "org.web.Chain.doFilter:5;".repeat(200));
    diagnosis(vec![
        finding(Cause::SlowPath, Some("shop.Catalogue.reload"), "", Proof::Spans("GET /cart".into())),
        finding(Cause::Io, Some("shop.Db.query"), "shop.Web.cart;shop.Db.query", queries),
        finding(Cause::Cpu, Some("shop.Web.orders"), &orders, graph(0)),
        finding(Cause::Io, Some("shop.Web.orders"), "", Proof::Spans("GET /orders".into())),
    ])
}

pub fn of_leaking() -> Diagnosis {
    diagnosis(vec![
        finding(Cause::Gc, Some("shop.Main.pool"), "", graph(0)),
        finding(Cause::NativeLeak, Some("shop.Main.leak"), "shop.Main.leak;shop.Zip.open", Proof::Memory),
    ])
}

/// After the first, the findings have markup and control characters in every text, or name what the profile lacks.
pub fn of_known() -> Diagnosis {
    let (method, hostile) = (format!("{MARKUP}.run").replace('/', "."), format!("{MARKUP}\n\u{202e}"));
    let label = Some(("endpoint".into(), MARKUP.into()));
    let labelled = Proof::Graph { event: EventId(0), states: Vec::new(), label };
    let marked = finding(Cause::Cpu, Some(&method), &format!("{hostile};{method}:1"), graph(0));
    let mut diagnosis = diagnosis(vec![
        finding(Cause::Cpu, Some("lib.text.Json.write"), "lib.text.Json.write:12", graph(0)),
        Finding { text: format!("`{MARKUP}` {hostile}"), next: hostile.clone(), ..marked },
        finding(Cause::Io, None, "", labelled),
        finding(Cause::SlowPath, Some("shop.Gone.run"), "", Proof::Spans(MARKUP.into())),
        finding(Cause::Lock, Some("shop.Gone.run"), "", graph(9)),
        finding(Cause::NativeLeak, None, "", Proof::Memory),
    ]);
    diagnosis.unchecked[0].reason.clone_from(&hostile);
    diagnosis.notes.push(hostile);
    diagnosis
}
