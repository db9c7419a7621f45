//! The first finding for real JVMs. `scripts/diagnosis` has every cause, and needs a quiet machine.

use serde_json::Value;

use crate::harness::{Jdk, Run, gradle, jprof};

/// Other tests really do starve the JVM.
fn findings(stdout: &str) -> Vec<Value> {
    let diagnosis: Value = serde_json::from_str(stdout).unwrap();
    diagnosis["findings"].as_array().unwrap().iter().filter(|it| it["cause"] != "starved").cloned().collect()
}

#[test]
fn a_planted_fault_is_first_and_a_healthy_jvm_has_none() {
    std::thread::scope(|scope| {
        for (scenario, expected) in [
            ("lock", Some(("lock", "Incidents.refreshRates"))),
            ("pool", Some(("pool", "Incidents.exportOrders"))),
            ("native-leak", Some(("native-leak", "Incidents.compress"))),
            ("healthy", None),
        ] {
            scope.spawn(move || {
                let jvm = Jdk::any().java(&format!("Incidents {scenario} 900")).start();
                let output = jprof("diagnose --json -d 8").arg(jvm.pid()).run().success();
                let found = findings(&output.stdout);
                let first =
                    found.first().map(|it| (it["cause"].as_str().unwrap(), it["method"].as_str().unwrap()));
                assert_eq!(first, expected, "{}", output.stdout);
                for it in found.iter().take(1) {
                    assert!(it["stack"].as_array().unwrap().contains(&it["method"]), "{it}");
                    assert!(it["next"].as_str().unwrap().ends_with(&format!(" {}", jvm.id())), "{it}");
                }
            });
        }
    });
}

#[test]
#[ignore = "needs JPROF_ALL_JDKS=1 scripts/test"]
fn the_shop_s_slow_call_is_on_one_screen_and_its_next_step_runs_as_it_is() {
    let Some(shop) = gradle::spring_shop(Jdk::any(), "slow 900") else { return };
    let jvm = shop.start();
    let screen = jprof("diagnose -d 15").arg(jvm.pid()).run().success().stdout;
    assert!(
        screen.contains("% · com.example.pricing.PriceClient.fetchPrice") && screen.lines().count() <= 40,
        "{screen}"
    );
    let next = screen.lines().find_map(|line| line.trim().strip_prefix("next:  jprof ")).unwrap();
    assert!(jprof(&format!("-d 2 {next}")).run().success().stdout.contains("PriceClient.fetchPrice"));
}
