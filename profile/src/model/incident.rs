//! Why a rolling recording was written. It is stored as a marker.

use serde::{Deserialize, Serialize};

use super::{Marker, MarkerField, MarkerSchema, MarkerValue, Nanos, Profile};

/// A moment at which a condition of `--when` held, or the JVM died.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Incident {
    /// The condition, as `span>500ms`.
    pub condition: String,
    /// When, on the scale of the samples' times.
    pub time: Nanos,
    /// A clause with the value, as `GET /cart took 812 ms`.
    pub observed: String,
}

impl Incident {
    /// The name of its markers' schema.
    pub const SCHEMA: &str = "incident";

    /// How the note begins that tells it.
    pub const NOTE: &str = "Incident at";

    /// Adds its marker, which is named after the condition.
    pub fn mark(&self, profile: &mut Profile) {
        let schema = profile.timeline.schemas.intern(MarkerSchema {
            name: Incident::SCHEMA.into(),
            description: "What this profile was written for.".into(),
            fields: vec![MarkerField { name: "observed".into(), unit: None }],
        });
        let (name, values) = (self.condition.clone(), vec![MarkerValue::Text(self.observed.clone())]);
        profile.timeline.markers.push(Marker { schema, name, start: self.time, values, ..Marker::default() });
    }

    /// Those that a profile was written for.
    pub fn in_profile(Profile { timeline, .. }: &Profile) -> Vec<Incident> {
        let of_marker = |marker: &Marker| match &marker.values[..] {
            [MarkerValue::Text(observed), ..] if timeline.schemas[marker.schema].name == Incident::SCHEMA => {
                Some(Incident {
                    condition: marker.name.clone(),
                    time: marker.start,
                    observed: observed.clone(),
                })
            }
            _ => None,
        };
        timeline.markers.iter().filter_map(of_marker).collect()
    }

    /// The condition and the value, as `span>500ms: GET /cart took 812 ms`.
    pub fn describe(&self) -> String {
        format!("{}: {}", self.condition, self.observed)
    }
}
