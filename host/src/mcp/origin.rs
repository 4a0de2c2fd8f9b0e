//! What a running call knows of the request and the client that it came from.

use rmcp::model::{ClientCapabilities, ProtocolVersion, RequestId, RequestMetaObject};
use rmcp::{Peer, RoleServer};

pub struct Origin {
    pub id: RequestId,
    pub meta: RequestMetaObject,
    /// `None` where the reply is all that the client can be sent.
    pub peer: Option<Peer<RoleServer>>,
}

impl Origin {
    /// A client that never shook hands is taken to be on the newest revision that has a handshake.
    pub fn revision(&self) -> ProtocolVersion {
        let agreed = || Some(self.peer.as_ref()?.peer_info()?.protocol_version.clone());
        (self.meta.protocol_version().or_else(agreed))
            .unwrap_or(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    pub fn capabilities(&self) -> Option<ClientCapabilities> {
        let declared = || Some(self.peer.as_ref()?.peer_info()?.capabilities.clone());
        self.meta.client_capabilities().or_else(declared)
    }
}
