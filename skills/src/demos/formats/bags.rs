//! The `sensor_msgs/JointState` messages of a ROS 1 bag, or of an MCAP file from ROS 1 or 2, and the choice
//! among their topics.

use std::collections::{BTreeMap, HashMap};
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Result, bail, ensure};
use mcap::records::Record;
use mcap::sans_io::linear_reader::{LinearReadEvent, LinearReader, LinearReaderOptions};
use rosbag::{ChunkRecord, MessageRecord, RosBag};

use super::file::{damaged, first_bytes};
use super::joint_states::JointStates;
use super::ros_message::{KINDS, Message};
use crate::demos::{Intake, excerpt, listed};

const MAX_RECORD_BYTES: usize = 1 << 30;

/// The messages of each topic of joint states.
pub type Topics = BTreeMap<String, Vec<Message>>;

pub fn read_bag(path: &Path, intake: &mut Intake) -> Result<()> {
    intake.format = "rosbag";
    check_index(path)?;
    let bag = RosBag::new(path).map_err(damaged)?;
    let mut names = HashMap::new();
    let mut topics = Topics::new();
    for record in bag.chunk_records() {
        let ChunkRecord::Chunk(chunk) = record.map_err(damaged)? else { continue };
        for record in chunk.messages() {
            match record.map_err(damaged)? {
                MessageRecord::Connection(link) if KINDS.contains(&link.tp) => {
                    _ = names.insert(link.id, link.storage_topic.to_owned())
                }
                MessageRecord::MessageData(found) if let Some(topic) = names.get(&found.conn_id) => {
                    let message = Message { arrival: found.time, is_cdr: false, bytes: found.data.to_vec() };
                    topics.entry(topic.clone()).or_default().push(message);
                }
                _ => {}
            }
        }
    }
    take(topics, intake)
}

/// The library trusts the header's place of the index, which an unfinished or cut-off bag has wrong.
fn check_index(path: &Path) -> Result<()> {
    const FIELD: &[u8] = b"index_pos=";
    let start = first_bytes(path)?;
    let place = memchr::memmem::find(&start, FIELD).and_then(|at| start[at + FIELD.len()..].first_chunk());
    let place = place.map_or(u64::MAX, |bytes| u64::from_le_bytes(*bytes));
    ensure!(place != 0, "its recording never finished. Run `rosbag reindex` on it");
    ensure!((start.len() as u64..=path.metadata()?.len()).contains(&place), damaged("its index is missing"));
    Ok(())
}

/// Reads the file as a stream, since its pictures may not fit in memory.
pub fn read_mcap(file: impl Read, topics: &mut Topics) -> Result<()> {
    let options = LinearReaderOptions::default()
        .with_validate_chunk_crcs(true)
        .with_record_length_limit(MAX_RECORD_BYTES);
    let mut file = BufReader::new(file);
    let mut reader = LinearReader::new_with_options(options);
    let mut schemas = Vec::new();
    let mut channels = HashMap::new();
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
            Record::Message { header, data } if let Some(channel) = channels.get(&header.channel_id) => {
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
    Ok(())
}

pub fn take(mut topics: Topics, intake: &mut Intake) -> Result<()> {
    ensure!(!topics.is_empty(), "it has no message of sensor_msgs/JointState. Record /joint_states");
    let all = listed(topics.keys());
    let mut wanted = intake.config.topics.clone();
    if wanted.is_empty() {
        let usual =
            topics.keys().find(|topic| topics.len() == 1 || topic.trim_start_matches('/') == "joint_states");
        let Some(usual) = usual else {
            bail!("it has joint states under {all}. Choose among them with demos.topics")
        };
        wanted.push(usual.clone());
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
        let Some((_, own)) = topic else {
            bail!("it has no joint states under {}. Set demos.topics to some of {all}", excerpt(&name))
        };
        messages.append(own);
    }
    messages.sort_by_key(|message| message.arrival);
    let mut states = JointStates::default();
    for (message, number) in messages.iter().zip(1..) {
        let (stamp, joints) =
            message.decode().ok_or_else(|| damaged(format!("message {number} is no joint state")))?;
        // A publisher that sets no stamp leaves it at 0.
        let stamp = if stamp > 0 { stamp } else { message.arrival };
        for (name, position) in joints.into_iter().filter(|(name, _)| !intake.ignores(name)) {
            states.add(name, false, position, stamp.into(), None)?;
        }
    }
    states.finish(intake)
}
