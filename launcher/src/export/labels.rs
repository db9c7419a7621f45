//! The labels of what is sent: which of two with one name counts, and how they are made to fit a server.

use std::collections::HashSet;

use jprof_profile::formats::otlp::{self, SERVICE_NAME};
use jprof_profile::model::{Origin, cut_text};

use super::limits;
use super::protocol::Protocol;
use crate::console;

/// Names and values. Of two whose names Pyroscope spells alike, the first counts.
pub type Labels = Vec<(String, String)>;

/// A name as Pyroscope stores it.
pub fn stored_name(name: &str) -> String {
    attribute_name(name).replace('.', "_")
}

/// A name as Pyroscope takes it over OTLP. One that begins with `__` would be among the server's own.
pub fn attribute_name(name: &str) -> String {
    let prefix = if name.starts_with(|first: char| first.is_ascii_alphabetic()) { "" } else { "key_" };
    let name = prefix.to_owned() + &name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "_");
    cut_text(&name, limits::LABEL_NAME_BYTES).to_owned()
}

/// Whether a label names the service.
fn is_service(name: &str) -> bool {
    stored_name(name) == stored_name(SERVICE_NAME)
}

/// The labels that count and fit, with the service's name first; and the names of those that do not fit.
fn fit(mut labels: Labels) -> (Labels, Vec<String>) {
    let mut seen = HashSet::new();
    labels.retain(|(name, value)| !value.is_empty() && seen.insert(stored_name(name)));
    labels.sort_by_key(|(name, _)| !is_service(name));
    let room = limits::LABELS + usize::from(labels.first().is_some_and(|(name, _)| is_service(name)));
    let left_out = labels.split_off(room.min(labels.len())).into_iter().map(|(name, _)| name).collect();
    (labels, left_out)
}

/// The labels that count of those that the user gave. It warns of what does not fit.
pub fn merge(given: Labels) -> Labels {
    let (labels, left_out) = fit(given);
    if let Some(first) = left_out.first() {
        console::warn(format_args!(
            "Pyroscope has room for {} labels, so {} of OTEL_RESOURCE_ATTRIBUTES are left out, from {} on; \
             give those that matter first, or with --label",
            limits::LABELS,
            left_out.len(),
            attribute_name(first)
        ));
    }
    for (name, _) in labels.iter().filter(|(_, value)| value.len() > limits::LABEL_VALUE_BYTES) {
        let (name, limit) = (attribute_name(name), limits::LABEL_VALUE_BYTES);
        console::warn(format_args!("the label {name} is cut to Pyroscope's limit of {limit} bytes"));
    }
    labels
}

/// The user's labels, and then the profile's own while there is room, as this kind of server spells them.
pub fn for_server(protocol: Protocol, given: &Labels, origin: &Origin) -> Labels {
    let own = otlp::attributes_of(origin).into_iter();
    let own = own.filter(|(name, _)| protocol == Protocol::Otlp || name == SERVICE_NAME);
    let spell = |(name, value): (String, String)| {
        let name = match protocol {
            Protocol::Pyroscope => stored_name(&name),
            Protocol::Otlp if is_service(&name) => SERVICE_NAME.to_owned(),
            Protocol::Otlp => attribute_name(&name),
        };
        (name, cut_text(&value, limits::LABEL_VALUE_BYTES).to_owned())
    };
    fit(given.iter().cloned().chain(own).collect()).0.into_iter().map(spell).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn origin() -> Origin {
        Origin { command: "/srv/shop.jar --port 80".into(), jvm_name: "VM".into(), ..Origin::default() }
    }

    fn spelt(protocol: Protocol, given: &[(&str, &str)]) -> String {
        let given = given.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let labels = for_server(protocol, &given, &origin());
        labels.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(",")
    }

    #[test]
    fn the_first_of_two_labels_counts_in_each_servers_spelling() {
        let given =
            [("a.b-c", "1"), ("a_b_c", "2"), ("__name__", "3"), ("e", ""), ("process_runtime_name", "4")];
        assert_eq!(
            spelt(Protocol::Pyroscope, &given),
            "service_name=shop,a_b_c=1,key___name__=3,process_runtime_name=4"
        );
        assert_eq!(
            spelt(Protocol::Otlp, &[&given[..], &[("service_name", "cart")]].concat()),
            "service.name=cart,a.b_c=1,key___name__=3,process_runtime_name=4,\
             process.command_line=/srv/shop.jar --port 80"
        );
    }

    #[test]
    fn the_users_labels_take_the_room_of_the_profiles_own_but_not_of_the_service() {
        let given: Labels = (0..25).map(|number| (format!("l{number}"), "é".repeat(1500))).collect();
        assert_eq!(fit(given.clone()).1, ["l20", "l21", "l22", "l23", "l24"]);
        let labels = for_server(Protocol::Otlp, &given, &origin());
        assert_eq!((labels.len(), &*labels[0].1, &*labels[20].0), (21, "shop", "l19"));
        assert_eq!(labels[1].1, "é".repeat(1024));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_labels_become_valid_and_distinct(given in prop::collection::vec(("[a1_.é/ -]{0,3}", ".{0,2}"), 0..40)) {
            for protocol in [Protocol::Pyroscope, Protocol::Otlp] {
                let labels = for_server(protocol, &given, &origin());
                let names: HashSet<_> = labels.iter().map(|(name, _)| name.replace('.', "_")).collect();
                prop_assert!(names.len() == labels.len() && names.len() <= 21 && names.contains("service_name"));
                for name in names {
                    prop_assert!(name.starts_with(|first: char| first.is_ascii_alphabetic()));
                    prop_assert!(name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'));
                }
            }
        }
    }
}
