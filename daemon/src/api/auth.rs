//! The bearer token check in front of every call.

use std::sync::Arc;

use hcc_proto::Code;
use subtle::ConstantTimeEq;
use tonic::{Request, Status, service::Interceptor};

#[derive(Clone)]
pub struct Bearer(Arc<str>);

impl Bearer {
    pub fn new(token: &str) -> Self {
        Self(format!("Bearer {token}").into())
    }
}

impl Interceptor for Bearer {
    fn call(&mut self, request: Request<()>) -> Result<Request<()>, Status> {
        let offered = request.metadata().get("authorization").map_or(&[][..], |value| value.as_bytes());
        if offered.ct_eq(self.0.as_bytes()).into() {
            return Ok(request);
        }
        Err(Code::Unauthenticated
            .because("hccd refused the token; check HCC_TOKEN, or the file `token` in its home")
            .into())
    }
}
