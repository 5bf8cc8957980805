//! What we ask of other servers.

use hickory_proto::{ProtoError, op};

use crate::{
    Message, Name, RecordType, ResponseCode, mnemonic,
    tsig::{Key, Session, TsigError},
};

/// A query without flags, for the caller to complete.
pub fn query(id: u16, name: &Name, record_type: RecordType) -> op::Message {
    let mut message = op::Message::new(id, op::MessageType::Query, op::OpCode::Query);
    message.add_query(op::Query::query(name.into(), record_type));
    message
}

/// A request to a primary or a secondary, whose replies are awaited.
#[derive(Clone)]
pub struct Transaction {
    id: u16,
    session: Option<Session>,
}

#[derive(Debug, thiserror::Error)]
pub enum ReplyError {
    #[error("the reply is malformed")]
    Malformed,
    #[error("the reply belongs to another request")]
    Unrelated,
    #[error("the reply cannot be trusted: {0}")]
    Untrusted(TsigError),
    /// The peer finds fault with our signature.
    #[error("{0}")]
    Signature(TsigError),
    #[error("{}", mnemonic(*.0))]
    Code(ResponseCode),
}

impl Transaction {
    /// Also returns the bytes to send, signed if there is a key.
    pub fn begin(
        request: &op::Message,
        key: Option<&Key>,
        now: u64,
    ) -> Result<(Self, Vec<u8>), ProtoError> {
        let (id, mut bytes) = (request.metadata.id, request.to_vec()?);
        let mut session = key.map(Session::new);
        if let Some(session) = &mut session {
            session.sign(&mut bytes, now);
        }
        Ok((Self { id, session }, bytes))
    }

    /// Reads the next reply. A refusal may come unsigned: believing a forged one takes no name away.
    pub fn check<'a>(&mut self, bytes: &'a [u8], now: u64) -> Result<Message<'a>, ReplyError> {
        let reply = Message::parse(bytes).ok_or(ReplyError::Malformed)?;
        if !reply.header.is_reply_to(self.id) {
            return Err(ReplyError::Unrelated);
        }
        if let Some(error) = TsigError::reported_in(&reply) {
            return Err(ReplyError::Signature(error));
        }
        if reply.code() != ResponseCode::NoError {
            return Err(ReplyError::Code(reply.code()));
        }
        if let Some(session) = &mut self.session {
            session.verify(&reply, now).map_err(ReplyError::Untrusted)?;
        }
        Ok(reply)
    }

    /// Whether a signature covers every reply so far, or none is needed.
    pub fn is_settled(&self) -> bool {
        self.session.as_ref().is_none_or(Session::is_settled)
    }
}
