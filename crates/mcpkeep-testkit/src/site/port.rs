//! A loopback port that a site can leave and come back to.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use tokio::net::{TcpListener, TcpSocket};

use crate::eventually;

pub(crate) struct Port {
    pub address: SocketAddr,
    /// Bound but not listening: connections are refused, and no other test is given the port.
    /// Only Linux behaves so.
    _reservation: Option<TcpSocket>,
}

impl Port {
    pub fn reserve() -> Self {
        let socket = bind((Ipv4Addr::LOCALHOST, 0).into()).expect("a free loopback port");
        Self {
            address: socket.local_addr().expect("a bound socket's address"),
            _reservation: cfg!(target_os = "linux").then_some(socket),
        }
    }

    pub async fn listen(&self) -> TcpListener {
        // A child that another test is spawning can hold the old listener for a moment.
        eventually("the port to be free again", || async {
            bind(self.address).ok()?.listen(1024).ok()
        })
        .await
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}
