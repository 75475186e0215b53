//! The name and logo that people see.

use bytes::Bytes;
use mcpkeep::{Code, Error, Result};
use mcpkeep_core::check_label;

const MAX_LOGO_BYTES: usize = 1 << 20;

/// Whose service this is, on its pages and on providers' consent screens. The default is mcpkeep's.
#[derive(Debug, Clone)]
pub struct Brand {
    pub(crate) name: String,
    /// Its media type, and the picture.
    pub(crate) logo: Option<(&'static str, Bytes)>,
}

impl Default for Brand {
    fn default() -> Self {
        let (name, logo) = ("mcpkeep".to_owned(), None);
        Self { name, logo }
    }
}

impl Brand {
    /// With another name. Give the manager the same one, as its
    /// [`client_name`](mcpkeep::ManagerBuilder::client_name).
    pub fn with_name(mut self, name: &str) -> Result<Self> {
        check_label("display", name.trim())?;
        name.trim().clone_into(&mut self.name);
        Ok(self)
    }

    /// With a logo of up to 1 MiB. PNG, JPEG and WebP are known by their first bytes, and SVG by
    /// its file name's `extension`.
    pub fn with_logo(mut self, extension: &str, picture: Vec<u8>) -> Result<Self> {
        let media_type = match &picture[..] {
            [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
            [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
            _ if picture.get(8..12) == Some(b"WEBP") => Some("image/webp"),
            _ => extension
                .eq_ignore_ascii_case("svg")
                .then_some("image/svg+xml"),
        };
        let why = match (media_type, picture.len()) {
            (_, 0) => "is empty",
            (None, _) => "is no PNG, JPEG or WebP picture, and its name does not end in .svg",
            (Some(media_type), ..=MAX_LOGO_BYTES) => {
                self.logo = Some((media_type, picture.into()));
                return Ok(self);
            }
            _ => "is too large",
        };
        Err(Error::new(Code::InvalidInput, format!("the logo {why}"))
            .with_hint("give a .png, .jpg, .webp or .svg file of up to 1 MiB"))
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }
}
