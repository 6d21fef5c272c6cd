//! The `sensor_msgs/JointState` messages of a ROS 1 bag, or of an MCAP file from ROS 1 or 2.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use mcap::records::Record;
use mcap::sans_io::linear_reader::{LinearReadEvent, LinearReader, LinearReaderOptions};
use rosbag::{ChunkRecord, MessageRecord, RosBag};
use zpolicy_files::plain;

use super::damaged;
use super::joint_states::JointStates;
use crate::demos::choose::{excerpt, listed};
use crate::demos::intake::Intake;

const KINDS: [&str; 2] = ["sensor_msgs/JointState", "sensor_msgs/msg/JointState"];
const MAX_RECORD_BYTES: usize = 1 << 30;

struct Message {
    /// When it was received, in nanoseconds.
    arrival: u64,
    is_cdr: bool,
    bytes: Vec<u8>,
}

/// The messages of each topic of joint states.
type Topics = BTreeMap<String, Vec<Message>>;

pub fn read_bag(path: &Path, intake: &mut Intake) -> Result<()> {
    intake.format = "rosbag";
    check_index(path)?;
    let (bag, mut names, mut topics) = (RosBag::new(path).map_err(damaged)?, HashMap::new(), Topics::new());
    for record in bag.chunk_records() {
        let ChunkRecord::Chunk(chunk) = record.map_err(damaged)? else { continue };
        for record in chunk.messages() {
            match record.map_err(damaged)? {
                MessageRecord::Connection(link) if KINDS.contains(&link.tp) => {
                    _ = names.insert(link.id, link.storage_topic.to_owned())
                }
                MessageRecord::MessageData(found) => {
                    let Some(topic) = names.get(&found.conn_id) else { continue };
                    let message = Message { arrival: found.time, is_cdr: false, bytes: found.data.to_vec() };
                    topics.entry(topic.clone()).or_default().push(message);
                }
                MessageRecord::Connection(_) => {}
            }
        }
    }
    take(topics, intake)
}

/// The library trusts the header's place of the index, which an unfinished or cut-off bag has wrong.
fn check_index(path: &Path) -> Result<()> {
    const FIELD: &[u8] = b"index_pos=";
    let start = super::first_bytes(path)?;
    let place = memchr::memmem::find(&start, FIELD).and_then(|at| start[at + FIELD.len()..].first_chunk());
    let place = place.map_or(u64::MAX, |bytes| u64::from_le_bytes(*bytes));
    ensure!(place != 0, "its recording never finished. Run `rosbag reindex` on it");
    ensure!((start.len() as u64..=path.metadata()?.len()).contains(&place), damaged("its index is missing"));
    Ok(())
}

/// Reads the file as a stream, since its pictures may not fit in memory.
pub fn read_mcap(path: &Path, intake: &mut Intake) -> Result<()> {
    intake.format = "mcap";
    let options = LinearReaderOptions::default()
        .with_validate_chunk_crcs(true)
        .with_record_length_limit(MAX_RECORD_BYTES);
    let (mut file, mut reader) = (BufReader::new(File::open(path)?), LinearReader::new_with_options(options));
    let (mut schemas, mut channels, mut topics) = (Vec::new(), HashMap::new(), Topics::new());
    while let Some(event) = reader.next_event() {
        let record = match event.map_err(damaged)? {
            LinearReadEvent::Record { opcode, data } => mcap::parse_record(opcode, data).map_err(damaged)?,
            LinearReadEvent::ReadRequest(wanted) => {
                let count = file.read(reader.insert(wanted))?;
                reader.notify_read(count);
                continue;
            }
        };
        match record {
            Record::Schema { header, .. } if KINDS.contains(&&*header.name) => schemas.push(header.id),
            Record::Channel(channel) if schemas.contains(&channel.schema_id) => {
                _ = channels.insert(channel.id, channel)
            }
            Record::Message { header, data } => {
                let Some(channel) = channels.get(&header.channel_id) else { continue };
                let message = Message {
                    arrival: header.log_time,
                    is_cdr: channel.message_encoding == "cdr",
                    bytes: data.into_owned(),
                };
                topics.entry(channel.topic.clone()).or_default().push(message);
            }
            _ => {}
        }
    }
    take(topics, intake)
}

fn take(mut topics: Topics, intake: &mut Intake) -> Result<()> {
    ensure!(!topics.is_empty(), "it has no message of sensor_msgs/JointState. Record /joint_states");
    let (all, mut wanted) = (listed(topics.keys()), intake.config.topics.clone());
    if wanted.is_empty() {
        let usual =
            topics.keys().find(|topic| topics.len() == 1 || topic.trim_start_matches('/') == "joint_states");
        wanted.push(
            usual
                .with_context(|| {
                    format!("it has joint states under {all}. Choose among them with demos.topics")
                })?
                .clone(),
        );
        if topics.len() > 1 {
            intake
                .warn(format!("of the topics {all}, only joint_states is read. To choose, set demos.topics"));
        }
    }
    let mut messages = Vec::new();
    for name in wanted {
        let topic = topics
            .iter_mut()
            .find(|(topic, _)| topic.trim_start_matches('/') == name.trim_start_matches('/'));
        messages.append(
            topic
                .with_context(|| {
                    format!(
                        "it has no joint states under {}. Set demos.topics to some of {all}",
                        excerpt(&name)
                    )
                })?
                .1,
        );
    }
    messages.sort_by_key(|message| message.arrival);
    let mut states = JointStates::default();
    for (message, number) in messages.iter().zip(1..) {
        let (stamp, joints) =
            decode(message).ok_or_else(|| damaged(format!("message {number} is no joint state")))?;
        // A publisher that sets no stamp leaves it at 0.
        let stamp = if stamp > 0 { stamp } else { message.arrival };
        for (name, position) in joints.into_iter().filter(|(name, _)| !intake.ignores(name)) {
            states.add(name, position, stamp.into(), None)?;
        }
    }
    states.finish(intake)
}

/// ROS 1 packs its fields, and CDR puts each at a multiple of its size.
struct Fields<'a> {
    bytes: &'a [u8],
    at: usize,
    is_aligned: bool,
    is_big_endian: bool,
}

impl Fields<'_> {
    fn next<const N: usize>(&mut self) -> Option<[u8; N]> {
        let start = if self.is_aligned { self.at.next_multiple_of(N) } else { self.at };
        let mut field = *self.bytes.get(start..)?.first_chunk()?;
        if self.is_big_endian {
            field.reverse();
        }
        self.at = start + N;
        Some(field)
    }

    fn count(&mut self) -> Option<u32> {
        self.next().map(u32::from_le_bytes)
    }

    fn text(&mut self) -> Option<String> {
        let length = self.count()? as usize;
        let bytes = self.bytes.get(self.at..self.at + length)?;
        self.at += length;
        Some(String::from_utf8_lossy(bytes).trim_end_matches('\0').to_owned())
    }
}

/// The stamp in nanoseconds, and each joint with its position. A message of speeds alone has none.
fn decode(&Message { is_cdr, ref bytes, .. }: &Message) -> Option<(u64, Vec<(String, f64)>)> {
    // CDR's first four bytes give its byte order, and ROS 1's a sequence number.
    let mut fields = Fields {
        bytes: bytes.get(4..)?,
        at: 0,
        is_aligned: is_cdr,
        is_big_endian: is_cdr && bytes[1] % 2 == 0,
    };
    let (seconds, nanoseconds, _frame) = (fields.count()?, fields.count()?, fields.text()?);
    let names =
        (0..fields.count()?).map(|_| fields.text().map(|name| plain(&name))).collect::<Option<Vec<_>>>()?;
    let positions =
        (0..fields.count()?).map(|_| fields.next().map(f64::from_le_bytes)).collect::<Option<Vec<_>>>()?;
    let stamp = u64::from(seconds) * 1_000_000_000 + u64::from(nanoseconds);
    [0, names.len()].contains(&positions.len()).then(|| (stamp, names.into_iter().zip(positions).collect()))
}
