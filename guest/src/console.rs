//! What the guest's kernel printed.

/// More than any oops. Older text is dropped.
const CAPACITY: usize = 1 << 20;

/// How far an oops begins before the line that counts it.
const PREAMBLE_LINES: usize = 8;

#[derive(Default)]
pub struct Console(Vec<u8>);

impl Console {
    pub fn append(&mut self, bytes: &[u8]) {
        self.0.extend(bytes);
        if self.0.len() > 2 * CAPACITY {
            self.0.drain(..CAPACITY);
        }
    }

    /// Changes whenever something is printed.
    pub fn length(&self) -> usize {
        self.0.len()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.0).replace('\r', "")
    }

    pub fn tail(&self) -> String {
        let text = self.text();
        let lines: Vec<_> = text.lines().collect();
        lines[lines.len().saturating_sub(30)..].join("\n")
    }

    /// The oops or panic that killed the kernel, from its first line on.
    pub fn last_words(&self) -> Option<String> {
        let text = self.text();
        let lines: Vec<_> = text.lines().collect();
        let fatal = lines.iter().position(|line| line.contains(" [#1]") || line.contains("Kernel panic"))?;
        let opens_report = |index: &usize| ["BUG: ", "[ cut here ]"].iter().any(|sign| lines[*index].contains(sign));
        let first = (fatal.saturating_sub(PREAMBLE_LINES)..fatal).find(opens_report).unwrap_or(fatal);
        Some(lines[first..].join("\n"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn last_words_begin_with_the_oops() {
        let oops = "[ 9.1] BUG: kernel NULL pointer dereference, address: 0000000000000018\n\
                    [ 9.1] #PF: supervisor read access in kernel mode\n\
                    [ 9.1] Oops: 0000 [#1] PREEMPT SMP NOPTI\n\
                    [ 9.2] Kernel panic - not syncing: Fatal exception";
        let mut console = Console::default();
        console.append(b"[ 2.0] an earlier error\r\n");
        assert_eq!(console.last_words(), None);
        console.append(oops.replace('\n', "\r\n").as_bytes());
        assert_eq!(console.last_words().as_deref(), Some(oops));
    }
}
