//! OpenTelemetry's variables, and the proxy variables beside curl.

use std::process::Command;

use super::receiver::{Receiver, Reply, Request};
use super::requests::{exporting, pushed, save, without_settings};
use crate::formats::read_otlp;
use crate::harness::{Jdk, Run, scratch, tool, wait_until};

#[test]
fn flags_win_over_jprofs_variables_and_those_over_an_attached_jvms() {
    let [pyroscope, otlp] = [(); 2].map(|()| Receiver::start(&[Reply::Accept]));
    let jvm = (Jdk::any().java("Truth wall 120").env("OTEL_SERVICE_NAME", "the shop"))
        .env("OTEL_RESOURCE_ATTRIBUTES", "service.name=no,a=jvm,b=jvm,k8s.pod-name=x%2Cy")
        .env("OTEL_EXPORTER_OTLP_HEADERS", "x-jvm=secret")
        .start();
    let directory = scratch();
    let mut command = exporting("-e wall -i 10ms -d 1 --label a=flag --header X-Both:flag", directory.path());
    let output = (command.args(["--pyroscope", &pyroscope.url, "--otlp", &otlp.url, &jvm.pid()]))
        .env("OTEL_RESOURCE_ATTRIBUTES", "a=jprof, b = jprof")
        .env("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer%20a+secret==,x-both=variable")
        .run()
        .success();
    assert!(!output.stderr.contains("secret") && !output.stderr.contains("warning"), "{output}");

    let request = &pyroscope.accepted()[0];
    assert!(pushed(request).0.ends_with(",service_name=the shop,a=flag,b=jprof,k8s_pod_name=x,y"));
    assert!(!request.head.contains("secret"), "{}", request.head);
    let Request { head, body, .. } = otlp.accepted().remove(0);
    assert!(head.contains("authorization: bearer a+secret==\r") && head.contains("x-both: flag\r"), "{head}");
    assert!(!head.contains("x-jvm") && !head.contains("variable"), "{head}");
    let Some(read) = read_otlp(&save(directory.path(), "otlp", [body].into_iter())) else { return };
    assert!(read.stderr.contains("service.name=the shop\na=flag\nb=jprof\nk8s.pod_name=x,y\n"), "{read}");

    // The JVM's own dump has `"main" #JAVA_ID [KERNEL_ID]`.
    let dump = Jdk::any().tool("jcmd").args([&jvm.pid(), "Thread.print"]).run().success().stdout;
    let (java_id, rest) = dump.split_once("\"main\" #").unwrap().1.split_once(" [").unwrap();
    let main = format!("thread.name=main\nthread.id={java_id}\ntid={}\n", rest.split_once(']').unwrap().0);
    assert!(read.stderr.contains(&main), "{main}{read}");
}

#[test]
fn under_run_a_jvms_own_property_wins_and_it_keeps_its_agents_headers() {
    let (receiver, directory) = (Receiver::start(&[Reply::Accept]), scratch());
    let mut command = exporting(&format!("run --pyroscope {} --", receiver.url), directory.path());
    let output = (command.args(["sh", "-c", "echo $OTEL_EXPORTER_OTLP_HEADERS; exec \"$@\"", "sh"]))
        .args(Jdk::any().java("Truth split 0.1").flag("-Dotel.service.name=the cart").argv())
        .envs([("OTEL_SERVICE_NAME", "all"), ("OTEL_RESOURCE_ATTRIBUTES", "zone=b")])
        .env("OTEL_EXPORTER_OTLP_HEADERS", "key=kept")
        .run()
        .success();
    assert!(output.stdout.contains("key=kept"), "{output}");
    assert!(pushed(&receiver.accepted()[0]).0.ends_with(",service_name=the cart,zone=b"));
}

/// Who got a request first, its request line, and its credentials for the proxy.
fn route(mut client: Command, scheme: &str, variables: &[(&str, &str)]) -> (usize, String, Option<String>) {
    let receivers = [(); 3].map(|()| Receiver::start(&[Reply::Accept]));
    let [server, one, two] = receivers.each_ref().map(|receiver| receiver.url.trim_start_matches("http://"));
    client.envs(variables.iter().map(|(name, value)| (name, value.replace("ONE", one).replace("TWO", two))));
    let mut running = client.arg(format!("{scheme}://{server}/v1development/profiles")).start();
    let first = || receivers.iter().position(|receiver| !receiver.requests().is_empty());
    wait_until("a request", || first().is_some() || !running.is_alive());
    let Some(receiver) = first() else { panic!("no request came from {running}") };
    let head = receivers[receiver].requests().remove(0).head;
    assert!(head.contains(&format!("host: {server}\r")), "{head}");
    let credentials = head.lines().find(|line| line.starts_with("proxy-authorization:")).map(str::to_owned);
    (receiver, head.lines().next().unwrap().replace(server, "SERVER"), credentials)
}

#[test]
fn a_request_takes_the_same_route_as_curls() {
    let Some(curl) = tool("curl") else { return };
    let (jdk, directory) = (Jdk::any(), scratch());
    for (scheme, variables, receiver) in [
        (
            "http",
            &[("http_proxy", "http://me:p%40ss@ONE/"), ("https_proxy", "TWO"), ("ALL_PROXY", "TWO")][..],
            1,
        ),
        ("https", &[("http_proxy", "ONE"), ("HTTPS_PROXY", "me:p%40ss@TWO"), ("ALL_PROXY", "ONE")], 2),
        ("http", &[("HTTP_PROXY", "ONE"), ("HTTPS_PROXY", "TWO")], 0),
        ("http", &[("http_proxy", ""), ("ALL_PROXY", "TWO"), ("NO_PROXY", "127.0.1.0/24")], 2),
        ("http", &[("http_proxy", "ONE"), ("NO_PROXY", "localhost, 127.0.0.0/8")], 0),
    ] {
        let jvm = jdk.java("Locks stuck").start();
        let ours = route(
            exporting(&format!("-e wall --loop 1s {} --otlp", jvm.pid()), directory.path()),
            scheme,
            variables,
        );
        let mut curl = Command::new(&curl);
        without_settings(curl.args(["--disable", "--silent", "--data", "body"]));
        assert_eq!(ours, route(curl, scheme, variables), "{variables:?}");
        assert_eq!(ours.0, receiver, "{variables:?}");
    }
}
