//! As little HTTP/1.1 as both ends of the benchmark need, so that neither is what is measured.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use httparse::Status;
use memchr::memmem;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

pub struct Socket<S = TcpStream> {
    stream: S,
    buffer: Vec<u8>,
    consumed: usize,
    dechunked: Vec<u8>,
}

/// A request or a response.
pub struct Message<'a> {
    head: &'a str,
    pub body: &'a [u8],
}

impl<'a> Message<'a> {
    /// The method and path of a request, or the version and status of a response.
    pub fn first_words(&self) -> (&'a str, &'a str) {
        let mut words = self.head.split(' ');
        (words.next().unwrap_or(""), words.next().unwrap_or(""))
    }

    pub fn header(&self, name: &str) -> Option<&'a str> {
        let mut fields = self.head.lines().filter_map(|line| line.split_once(':'));
        let found = fields.find(|(field, _)| field.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.trim())
    }
}

impl Socket {
    pub fn new(stream: TcpStream) -> Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self::over(stream))
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Socket<S> {
    pub fn over(stream: S) -> Self {
        Self {
            stream,
            buffer: Vec::new(),
            consumed: 0,
            dechunked: Vec::new(),
        }
    }

    pub async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.stream.write_all(bytes).await?;
        Ok(self.stream.flush().await?)
    }

    pub async fn read(&mut self) -> Result<Message<'_>> {
        self.buffer.drain(..std::mem::take(&mut self.consumed));
        let head = 0..loop {
            match memmem::find(&self.buffer, b"\r\n\r\n") {
                Some(end) => break end + 4,
                None => self.fill_to(self.buffer.len() + 1).await?,
            }
        };
        let framing = self.message(head.clone(), &[])?;
        if framing.header("transfer-encoding").is_some() {
            self.consumed = self.read_chunks(head.end).await?;
            return self.message(head, &self.dechunked);
        }
        let length: usize = framing.header("content-length").unwrap_or("0").parse()?;
        self.consumed = head.end + length;
        self.fill_to(self.consumed).await?;
        self.message(head.clone(), &self.buffer[head.end..self.consumed])
    }

    fn message<'a>(&'a self, head: Range<usize>, body: &'a [u8]) -> Result<Message<'a>> {
        let head = str::from_utf8(&self.buffer[head])?;
        Ok(Message { head, body })
    }

    async fn read_chunks(&mut self, mut at: usize) -> Result<usize> {
        self.dechunked.clear();
        loop {
            let parsed = httparse::parse_chunk_size(&self.buffer[at..]);
            let Status::Complete((skip, size)) = parsed.ok().context("a bad chunk size")? else {
                self.fill_to(self.buffer.len() + 1).await?;
                continue;
            };
            let data = at + skip..at + skip + usize::try_from(size)?;
            at = data.end + 2;
            self.fill_to(at).await?;
            if data.is_empty() {
                return Ok(at);
            }
            self.dechunked.extend_from_slice(&self.buffer[data]);
        }
    }

    async fn fill_to(&mut self, length: usize) -> Result<()> {
        while self.buffer.len() < length {
            self.buffer.reserve((length - self.buffer.len()).max(1024));
            let read = self.stream.read_buf(&mut self.buffer).await?;
            ensure!(read > 0, "the connection was closed");
        }
        Ok(())
    }
}
