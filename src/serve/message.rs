//! openpi's messages: msgpack, in which a NumPy array is a map of its bytes, its type and its shape.

use anyhow::{Context, Result, bail, ensure};
use rmpv::{Value, ValueRef};

/// The decoder counts two levels for each map.
const MAX_DEPTH: usize = 32;

/// One value of a request. Those of an inner dictionary are named `outer/inner`.
pub struct Part<'a> {
    pub name: String,
    pub value: ValueRef<'a>,
}

fn text<'v>(value: &'v ValueRef) -> Option<&'v str> {
    match value {
        ValueRef::String(text) => text.as_str(),
        ValueRef::Binary(bytes) => str::from_utf8(bytes).ok(),
        _ => None,
    }
}

fn field<'v, 'a>(value: &'v ValueRef<'a>, key: &str) -> Option<&'v ValueRef<'a>> {
    let ValueRef::Map(fields) = value else { return None };
    fields.iter().find(|(name, _)| text(name) == Some(key)).map(|(_, value)| value)
}

pub fn read(mut bytes: &[u8]) -> Result<Vec<Part<'_>>> {
    let whole = rmpv::decode::read_value_ref_with_max_depth(&mut bytes, MAX_DEPTH)
        .context("the request is no msgpack. Send it by openpi's client")?;
    ensure!(matches!(whole, ValueRef::Map(_)), "the request is no dictionary. Send the observation as one");
    let mut parts = Vec::new();
    add_parts(String::new(), whole, &mut parts);
    Ok(parts)
}

fn add_parts<'a>(name: String, value: ValueRef<'a>, parts: &mut Vec<Part<'a>>) {
    let is_numpy = ["__ndarray__", "__npgeneric__"].iter().any(|mark| field(&value, mark).is_some());
    match value {
        ValueRef::Map(fields) if !is_numpy => {
            for (key, value) in fields {
                let slash = if name.is_empty() { "" } else { "/" };
                add_parts(format!("{name}{slash}{}", text(&key).unwrap_or_default()), value, parts);
            }
        }
        ValueRef::Nil => {}
        value => parts.push(Part { name, value }),
    }
}

fn add_numbers(value: &ValueRef, numbers: &mut Vec<f32>) -> Result<()> {
    macro_rules! each {
        ($kind:ty, $bytes:expr) => {
            numbers.extend($bytes.as_chunks().0.iter().map(|&own| <$kind>::from_le_bytes(own) as f32))
        };
    }
    match (value, field(value, "data")) {
        (ValueRef::F32(number), _) => numbers.push(*number),
        (ValueRef::F64(number), _) => numbers.push(*number as f32),
        (ValueRef::Integer(number), _) => numbers.extend(number.as_f64().map(|number| number as f32)),
        (ValueRef::Boolean(flag), _) => numbers.push((*flag).into()),
        (ValueRef::Array(values), _) => values.iter().try_for_each(|value| add_numbers(value, numbers))?,
        (_, Some(ValueRef::Binary(bytes))) => {
            match field(value, "dtype").and_then(text).unwrap_or_default() {
                "<f4" => numbers.extend(bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes)),
                "<f8" => each!(f64, bytes),
                "<i8" => each!(i64, bytes),
                "<i4" => each!(i32, bytes),
                "<i2" => each!(i16, bytes),
                "|u1" | "|b1" => each!(u8, bytes),
                other => bail!("its type is {other}. Send float32"),
            }
        }
        (_, Some(only)) => add_numbers(only, numbers)?,
        _ => bail!("it holds no numbers"),
    }
    Ok(())
}

impl Part<'_> {
    pub fn text(&self) -> Result<&str> {
        text(&self.value).with_context(|| format!("{} is no text", self.name))
    }

    pub fn numbers(&self) -> Result<Vec<f32>> {
        let mut numbers = Vec::new();
        add_numbers(&self.value, &mut numbers).with_context(|| self.name.clone())?;
        Ok(numbers)
    }

    /// Returns its bytes and its axes.
    pub fn picture(&self) -> Result<(&[u8], Vec<usize>)> {
        let parts = ["data", "shape", "dtype"].map(|key| field(&self.value, key));
        match parts {
            [Some(ValueRef::Binary(bytes)), Some(ValueRef::Array(axes)), Some(kind)]
                if text(kind) == Some("|u1") =>
            {
                Ok((bytes, axes.iter().map(|axis| axis.as_u64().unwrap_or(0) as usize).collect()))
            }
            _ => bail!("the picture {} is no NumPy array of uint8. Convert it to one", self.name),
        }
    }
}

pub fn array(values: &[f32], shape: [usize; 2]) -> Value {
    let fields = [
        ("__ndarray__", true.into()),
        ("data", Value::Binary(values.iter().flat_map(|value| value.to_le_bytes()).collect())),
        ("dtype", "<f4".into()),
        ("shape", Value::from_iter(shape)),
    ];
    Value::Map(fields.map(|(key, value)| (key.as_bytes().into(), value)).into())
}

pub fn dictionary<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    Value::Map(fields.into_iter().map(|(key, value)| (key.into(), value)).collect())
}

pub fn write(value: &Value) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, value)?;
    Ok(bytes)
}
