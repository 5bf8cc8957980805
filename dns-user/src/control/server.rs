//! The daemon's end of the control socket.

pub struct Listener;

impl Listener {
    pub fn bind(_path: &std::path::Path) -> anyhow::Result<Self> {
        todo!()
    }

    pub async fn serve<H>(self, _daemon: H) {
        todo!()
    }
}
