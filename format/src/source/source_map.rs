//! Decodes and encodes source maps, version 3.
//!
//! A map for WebAssembly has a single generated line, whose columns are offsets in the module.

use crate::SourceMapError;
use serde_json::{Map, Value};

/// A parsed source map.
#[derive(Debug)]
pub struct SourceMap {
    /// Every field except `mappings`, in the original order.
    other_fields: Map<String, Value>,
    /// Sorted by offset. Each segment applies up to the next one.
    pub segments: Vec<Segment>,
}

/// One entry of `mappings`.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    /// An offset in the module.
    pub offset: u32,
    /// An index into `sources`, a line and a column. Each starts at zero.
    pub source: Option<[u32; 3]>,
    /// An index into `names`.
    pub name: Option<u32>,
}

impl SourceMap {
    pub(super) fn read(bytes: &[u8]) -> Result<SourceMap, SourceMapError> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let mut other_fields: Map<_, _> =
            serde_json::from_slice(bytes).map_err(|error| SourceMapError::InvalidJson(error.to_string()))?;
        let Some(Value::String(mappings)) = other_fields.shift_remove("mappings") else {
            return Err(SourceMapError::MissingMappings);
        };
        let (mut fields, mut segments) = ([0u32; 5], Vec::new());
        for (segment_number, text) in
            (1..).zip(mappings.trim_end_matches(';').split(',')).filter(|(_, text)| !text.is_empty())
        {
            let (mut digits, mut field_count) = (text.bytes(), 0);
            let create_error = || SourceMapError::CorruptSegment { segment_number };
            while digits.len() > 0 {
                // A delta has at most seven digits. The decoder may overflow on many more.
                let delta = vlq::decode(&mut digits.by_ref().take(7)).map_err(|_| create_error())?;
                let field = fields.get_mut(field_count).ok_or_else(create_error)?;
                (*field, field_count) = (field.wrapping_add(delta as u32), field_count + 1);
            }
            let [offset, source, line, column, name] = fields;
            segments.push(Segment {
                offset,
                source: (field_count >= 4).then_some([source, line, column]),
                name: (field_count == 5).then_some(name),
            });
        }
        segments.sort_by_key(|segment| segment.offset);
        Ok(SourceMap { other_fields, segments })
    }

    /// The source paths, each prefixed with `sourceRoot`.
    pub(super) fn list_sources(&self) -> impl Iterator<Item = String> {
        let root = self.other_fields.get("sourceRoot").and_then(Value::as_str).unwrap_or_default();
        let root = &root[..root.floor_char_boundary(super::lines::MAX_PATH_BYTES)];
        let sources = self.other_fields.get("sources").and_then(Value::as_array).into_iter().flatten();
        let separator = if root.is_empty() || root.ends_with('/') { "" } else { "/" };
        sources.map(move |source| format!("{root}{separator}{}", source.as_str().unwrap_or_default()))
    }

    /// Encodes this map as JSON, with the sorted `segments` in place of its own.
    pub fn encode_with(&self, segments: &[Segment]) -> Vec<u8> {
        let (mut mappings, mut last) = (Vec::new(), [0; 5]);
        for segment in segments {
            let fields = [segment.offset].into_iter().chain(segment.source.into_iter().flatten()).chain(segment.name);
            mappings.extend((!mappings.is_empty()).then_some(b','));
            for (field, last) in fields.map(i64::from).zip(&mut last) {
                vlq::encode(field - std::mem::replace(last, field), &mut mappings)
                    .expect("writing to a vector cannot fail");
            }
        }
        let mut fields = self.other_fields.clone();
        fields.insert("mappings".to_owned(), String::from_utf8_lossy(&mappings).into());
        Value::Object(fields).to_string().into_bytes()
    }
}
