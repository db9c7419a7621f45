//! The fixtures themselves: what the other tests take for granted.

use crate::harness::{Collapsed, Jdk, gradle, maven};

fn the_workloads_run_without_a_profiler(jdk: &Jdk) {
    let output = jdk.java("Stress gc 0.2").run().success();
    assert!(output.figure("OK gc") > 0.0);
}
on_two_jdks!(the_workloads_run_without_a_profiler);

#[test]
fn shares_are_read_from_collapsed_text() {
    let profile = Collapsed::parse("main;a b;leaf 6\nmain;a b 2\nother 2\n");
    assert_eq!(profile.share("main"), 80.0);
    assert_eq!(profile.under("main").self_share("a b"), 25.0);
}

#[test]
fn async_profiler_is_fetched_and_loads() {
    let Some(library) = maven::async_profiler_library() else { return };
    Jdk::any().java("Stress gc 0.2").flag(format!("-agentpath:{}", library.display())).run().success();
}

#[test]
fn the_service_answers_its_own_load() {
    let Some(service) = gradle::service(Jdk::any(), "orders 0.2") else { return };
    assert!(service.run().success().figure("REQUESTS") > 0.0);
}

/// A shop that lives for seconds starts in half the processor time without C2.
const QUICK_START: &str = "-XX:TieredStopAtLevel=1";

#[test]
fn the_spring_shop_answers_orders_from_its_jar() {
    let Some(shop) = gradle::spring_shop(Jdk::any(), "orders 0") else { return };
    assert!(shop.flag(QUICK_START).run().success().figure("REQUESTS") >= 12.0);
}

#[test]
fn the_netty_service_answers_on_each_transport() {
    for (arguments, warm_ups) in [("steady 0 nio", 80.0), ("blocking 0 epoll", 10.0)] {
        let Some(service) = gradle::netty_service(Jdk::any(), arguments) else { return };
        assert!(service.run().success().figure("REQUESTS") >= warm_ups);
    }
}

#[test]
fn the_forked_tests_compile() {
    let Some(project) = gradle::forked_tests() else { return };
    assert!(project.join("build/classes/java/test/workers/PrimesTest.class").exists());
}
