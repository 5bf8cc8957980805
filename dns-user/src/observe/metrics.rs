//! The daemon's end of the metrics port.

pub struct Listener;

impl Listener {
    pub fn bind(_address: std::net::SocketAddr) -> anyhow::Result<Self> {
        todo!()
    }

    pub async fn serve<H>(self, _daemon: H) {
        todo!()
    }
}
