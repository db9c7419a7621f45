//! OpenTelemetry's variables: the resource, from jprof's environment and the JVM's, and the headers of `--otlp`.

use std::collections::HashSet;
use std::env;

use anyhow::Context;
use jprof_profile::environ;
use jprof_profile::formats::otlp::SERVICE_NAME;
use percent_encoding::percent_decode_str;
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Uri};

use super::labels::Labels;
use crate::console;
use crate::exit::usage;
use crate::target::Jvm;

const SERVICE: &str = "OTEL_SERVICE_NAME";
const ATTRIBUTES: &str = "OTEL_RESOURCE_ATTRIBUTES";
/// The signal's own variable, and the one for all signals that it replaces.
const HEADERS: [&str; 2] = ["OTEL_EXPORTER_OTLP_PROFILES_HEADERS", "OTEL_EXPORTER_OTLP_HEADERS"];
const ENDPOINTS: [&str; 2] = ["OTEL_EXPORTER_OTLP_PROFILES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"];

/// One of jprof's variables, without the line end that a secret made from a file has. An empty one is unset.
pub fn variable(name: &str) -> anyhow::Result<Option<String>> {
    let Some(value) = env::var_os(name) else { return Ok(None) };
    let text = value.to_str().with_context(|| format!("{name} is not UTF-8; set it again"))?;
    Ok(Some(text.trim_end_matches(['\r', '\n']).to_owned()).filter(|text| !text.is_empty()))
}

/// The first of some variables that is set, and its value.
pub fn first_set(
    names: &[&'static str],
    variable: impl Fn(&str) -> anyhow::Result<Option<String>>,
) -> anyhow::Result<Option<(&'static str, String)>> {
    names.iter().find_map(|&name| variable(name).map(|value| Some((name, value?))).transpose()).transpose()
}

/// The resource that jprof's environment describes.
pub fn own_resource() -> Labels {
    resource("", |name| env::var_os(name).map(|value| value.to_string_lossy().into_owned()))
}

/// The resource that OpenTelemetry's Java agent would find in a JVM, where a system property replaces its variable.
pub fn jvm_resource(jvm: &Jvm) -> Labels {
    let (arguments, environ) = (jvm.given_arguments(), jvm.process.read("environ").unwrap_or_default());
    resource(&format!(" of JVM {}", jvm.process.pid), |name| {
        let property = arguments.property(&name.to_lowercase().replace('_', "."));
        property.or_else(|| environ::variable(&environ, name)).map(str::to_owned)
    })
}

fn resource(whose: &str, setting: impl Fn(&str) -> Option<String>) -> Labels {
    // The specification has the whole variable discarded for any error in it.
    let attributes = pairs(&setting(ATTRIBUTES).unwrap_or_default()).unwrap_or_else(|| {
        console::warn(format_args!(
            "{ATTRIBUTES}{whose} is ignored, since it is not KEY=VALUE,KEY=VALUE; write a comma in a value as %2C"
        ));
        Labels::new()
    });
    let service = setting(SERVICE).map(|name| (SERVICE_NAME.to_owned(), name.trim().to_owned()));
    service.into_iter().chain(attributes).collect()
}

/// The headers that jprof's environment gives the OTLP server at this URL.
///
/// If the environment also names a server, on another host, they are that server's credentials and stay here.
pub fn otlp_headers(
    url: &Uri,
    variable: impl Fn(&str) -> anyhow::Result<Option<String>>,
) -> anyhow::Result<HeaderMap> {
    let Some((name, list)) = first_set(&HEADERS, &variable)? else { return Ok(HeaderMap::new()) };
    if let Some((other, endpoint)) =
        first_set(if name == HEADERS[0] { &ENDPOINTS[..1] } else { &ENDPOINTS }, &variable)?
    {
        let host = |url: &Uri| url.host().map(str::to_lowercase);
        if endpoint.trim().parse().ok().and_then(|endpoint| host(&endpoint)) != host(url) {
            console::warn(format_args!(
                "{name} is not sent, since {other} names another host than --otlp; to send it, unset {other}"
            ));
            return Ok(HeaderMap::new());
        }
    }
    let header = |(name, value): (String, String)| {
        Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value.trim()).ok()?))
    };
    pairs(&list).and_then(|pairs| pairs.into_iter().map(header).collect()).ok_or_else(|| {
        usage(format!("{name} is no list of HTTP headers; write NAME=VALUE,NAME=VALUE, with a comma as %2C"))
    })
}

/// Reads `KEY=VALUE,KEY=VALUE`, percent-encoded. A key that is given twice has its later value.
fn pairs(list: &str) -> Option<Labels> {
    let decode = |text: &str| Some(percent_decode_str(text.trim()).decode_utf8().ok()?.into_owned());
    let pair = |entry: &str| {
        let (key, value) = entry.split_once('=').filter(|(key, _)| !key.trim().is_empty())?;
        Some((decode(key)?, decode(value)?))
    };
    let mut pairs: Labels =
        list.split(',').filter(|entry| !entry.trim().is_empty()).map(pair).collect::<Option<_>>()?;
    let mut seen = HashSet::new();
    pairs.reverse();
    pairs.retain(|(key, _)| seen.insert(key.clone()));
    pairs.reverse();
    Some(pairs)
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use proptest::prelude::*;

    use super::*;

    fn lookup(variables: &[(&str, &str)], name: &str) -> Option<String> {
        variables.iter().find(|(known, _)| *known == name).map(|(_, value)| (*value).to_owned())
    }

    fn headers(variables: &[(&str, &str)]) -> anyhow::Result<String> {
        let url = Uri::from_static("http://collector:4318");
        Ok(format!("{:?}", otlp_headers(&url, |name| Ok(lookup(variables, name)))?))
    }

    #[test]
    fn a_list_is_trimmed_and_decoded_once_and_any_error_discards_it() {
        let read = |list| pairs(list).map(|pairs| format!("{pairs:?}"));
        assert_eq!(
            read("a=0, k%3D = x%2Cy+z== ,,a=%2541%,").unwrap(),
            r#"[("k=", "x,y+z=="), ("a", "%41%")]"#
        );
        for list in ["a=b,c", "=b", "a=%ff"] {
            assert_eq!(read(list), None, "{list}");
        }
    }

    #[test]
    fn the_service_variable_comes_before_the_attribute_and_survives_its_error() {
        let read = |list| resource("", |name| lookup(&[(SERVICE, "a%20b"), (ATTRIBUTES, list)], name));
        let service = |name: &str| (SERVICE_NAME.to_owned(), name.to_owned());
        assert_eq!(read("service.name=c"), [service("a%20b"), service("c")]);
        assert_eq!(read("service.name=c,d"), [service("a%20b")]);
    }

    #[test]
    fn the_signals_headers_replace_the_general_ones_and_neither_goes_to_another_host() {
        let (own, general) = ((HEADERS[0], "b=2"), (HEADERS[1], "A=Basic%20x=="));
        let (here, elsewhere) = ("https://Collector:4317", "https://vendor.example");
        for (variables, expected) in [
            (&[general][..], r#"{"a": "Basic x=="}"#),
            (&[general, own], r#"{"b": "2"}"#),
            (&[general, (ENDPOINTS[1], here)], r#"{"a": "Basic x=="}"#),
            (&[general, (ENDPOINTS[1], elsewhere)], "{}"),
            (&[general, (ENDPOINTS[1], elsewhere), (ENDPOINTS[0], here)], r#"{"a": "Basic x=="}"#),
            (&[own, (ENDPOINTS[1], elsewhere)], r#"{"b": "2"}"#),
            (&[own, (ENDPOINTS[0], elsewhere)], "{}"),
        ] {
            assert_eq!(headers(variables).unwrap(), expected, "{variables:?}");
        }
    }

    #[test]
    fn a_bad_header_is_refused_without_its_value() {
        for list in ["Authorization: secret", "a=secret%0D%0Ab: c", "a b=secret"] {
            let error = format!("{:#}", headers(&[(HEADERS[1], list)]).unwrap_err());
            assert!(error.starts_with(HEADERS[1]) && !error.contains("secret"), "{error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_encoded_pairs_are_read_back(given in prop::collection::btree_map(".{1,5}", ".{0,5}", 0..5)) {
            let encode = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
            let list: Vec<_> = given.iter().map(|(key, value)| format!("{} = {}", encode(key), encode(value))).collect();
            prop_assert_eq!(pairs(&list.join(", ")), Some(given.into_iter().collect()));
        }
    }
}
