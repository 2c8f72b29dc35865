//! What the kernel lists as this process's on a device, as `rdma resource` reads it, and how much memory it has.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::FromRawFd;

/// A kind of resource, with its dump command and the attribute of its table in `<rdma/rdma_netlink.h>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind {
    pub name: &'static str,
    command: u16,
    table: u16,
}

pub const QP: Kind = Kind { name: "QPs", command: 10, table: 19 };
pub const CQ: Kind = Kind { name: "CQs", command: 12, table: 35 };
pub const MR: Kind = Kind { name: "regions", command: 13, table: 40 };
pub const PD: Kind = Kind { name: "PDs", command: 14, table: 46 };
pub const CONTEXT: Kind = Kind { name: "contexts", command: 22, table: 86 };
pub const SRQ: Kind = Kind { name: "SRQs", command: 23, table: 88 };

const RDMA_NL_NLDEV: u16 = 5;
const ATTR_DEV_INDEX: u16 = 1;
const ATTR_RES_PID: u16 = 28;
const MESSAGE_HEADER_BYTES: usize = 16;

impl Kind {
    /// How many of them the threads of this process own on the device with this index.
    ///
    /// A dump is no snapshot: while others make and destroy theirs, it may skip or repeat an entry.
    pub fn owned(self, device_index: u32) -> io::Result<usize> {
        // The kernel names the thread that made the object.
        let is_ours = |thread: &u32| fs::exists(format!("/proc/self/task/{thread}")).unwrap_or(false);
        let mut owners = self.owners(device_index)?;
        owners.sort_unstable();
        Ok(owners.chunk_by(u32::eq).filter(|same| is_ours(&same[0])).map(<[u32]>::len).sum())
    }

    fn owners(self, device_index: u32) -> io::Result<Vec<u32>> {
        let flags = (libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16;
        let mut request = (MESSAGE_HEADER_BYTES as u32 + 8).to_ne_bytes().to_vec();
        for half_word in [RDMA_NL_NLDEV << 10 | self.command, flags, 0, 0, 0, 0, 8, ATTR_DEV_INDEX] {
            request.extend(half_word.to_ne_bytes());
        }
        request.extend(device_index.to_ne_bytes());
        let mut socket = open_netlink()?;
        socket.write_all(&request)?;

        let (mut owners, mut buffer) = (Vec::new(), vec![0; 1 << 16]);
        loop {
            let length = socket.read(&mut buffer)?;
            let mut rest = &buffer[..length];
            while !rest.is_empty() {
                let (message, next) = rest.split_at((word(rest) as usize).next_multiple_of(4).min(rest.len()));
                let body = &message[MESSAGE_HEADER_BYTES..];
                if matches!(i32::from(half_word(&message[4..])), libc::NLMSG_DONE | libc::NLMSG_ERROR) {
                    let code = word(body) as i32;
                    return if code < 0 { Err(io::Error::from_raw_os_error(-code)) } else { Ok(owners) };
                }
                owners.extend(self.owners_in(body));
                rest = next;
            }
        }
    }

    fn owners_in(self, body: &[u8]) -> impl Iterator<Item = u32> {
        let tables = attributes(body).filter(move |&(kind, _)| kind == self.table);
        let fields = tables.flat_map(|(_, table)| attributes(table)).flat_map(|(_, entry)| attributes(entry));
        fields.filter(|&(kind, _)| kind == ATTR_RES_PID).map(|(_, pid)| word(pid))
    }
}

fn open_netlink() -> io::Result<File> {
    // SAFETY: the call takes no pointer.
    let fd = unsafe { libc::socket(libc::AF_NETLINK, libc::SOCK_RAW | libc::SOCK_CLOEXEC, libc::NETLINK_RDMA) };
    if fd < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, and nothing else owns it.
    Ok(unsafe { File::from_raw_fd(fd) })
}

fn half_word(bytes: &[u8]) -> u16 {
    u16::from_ne_bytes(*bytes.first_chunk().expect("the kernel sends whole fields"))
}

fn word(bytes: &[u8]) -> u32 {
    u32::from_ne_bytes(*bytes.first_chunk().expect("the kernel sends whole fields"))
}

/// The type and value of each netlink attribute.
fn attributes(mut bytes: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || {
        let length = usize::from(half_word(bytes.get(..4)?));
        let attribute = (half_word(&bytes[2..]) & libc::NLA_TYPE_MASK as u16, bytes.get(4..length)?);
        bytes = bytes.get(length.next_multiple_of(4)..).unwrap_or_default();
        Some(attribute)
    })
}

/// The memory of this process that is resident, in KiB.
pub fn resident_kib() -> u64 {
    let statm = fs::read_to_string("/proc/self/statm").expect("Linux has /proc");
    let pages: u64 = statm.split(' ').nth(1).and_then(|pages| pages.parse().ok()).expect("the second field is a count");
    pages * verbs::page_size() as u64 / 1024
}

#[cfg(test)]
mod tests {
    use super::*;

    fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
        let mut bytes = [&(4 + value.len() as u16).to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
        bytes.resize(bytes.len().next_multiple_of(4), 0);
        bytes
    }

    #[test]
    fn owners_are_read_from_the_entries_that_have_one() {
        let of_a_process = [attribute(26, &[2]), attribute(ATTR_RES_PID, &77u32.to_ne_bytes())].concat();
        let of_the_kernel = attribute(29, b"ib_core\0");
        let table = [attribute(20, &of_the_kernel), attribute(20, &of_a_process)].concat();
        let body = [attribute(2, b"rxe0\0"), attribute(QP.table, &table)].concat();
        assert_eq!(QP.owners_in(&body).collect::<Vec<_>>(), [77]);
        assert_eq!(CQ.owners_in(&body).count(), 0);
    }
}
