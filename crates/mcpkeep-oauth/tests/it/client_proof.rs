use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use mcpkeep_core::{Code, Result, TokenAuthMethod};
use mcpkeep_oauth::{TokenClient, Tokens, client_credentials, known_client};
use mcpkeep_testkit::{Client, Request};
use rcgen::{KeyPair, SignatureAlgorithm};
use serde_json::{Value, json};

use crate::fixture::{Fixture, assert_fails};

const ID: &str = "urn:my client";
const SECRET: &str = "p:+ %é&=secret";

async fn act_for_itself(fixture: &Fixture) -> Result<Tokens> {
    let found = fixture.discover().await?;
    let client = known_client(&found, &fixture.settings)?.unwrap();
    let token_client = TokenClient {
        provider: &found.provider,
        client: &client,
        resource: found.resource.as_deref(),
    };
    Ok(client_credentials(
        &fixture.cx,
        token_client,
        &["read".to_owned()],
        &fixture.settings,
    )
    .await?)
}

async fn with_key(pem: &str, algorithm: Option<&str>) -> Fixture {
    let mut fixture = Fixture::new(|issuer| issuer.client(Client::with_assertion(ID))).await;
    fixture.set(json!({"grant_type": "client_credentials", "client_id": ID, "private_key": pem, "key_id": "k1", "signing_algorithm": algorithm}));
    fixture
}

#[tokio::test]
async fn a_secret_goes_form_encoded_in_basic_unless_the_issuer_takes_only_the_form() {
    let mut fixture = Fixture::new(|issuer| issuer.client(Client::confidential(ID, SECRET))).await;
    fixture.set(json!({"client_id": ID, "client_secret": SECRET}));
    fixture.sign_in().await.unwrap();
    fixture.issuer.set_metadata(
        "token_endpoint_auth_methods_supported",
        json!(["client_secret_post"]),
    );
    fixture.sign_in().await.unwrap();

    let sent = fixture.issuer.requests_where(Request::is_exchange);
    assert_eq!(
        (sent[0].basic(), sent[0].form("client_secret")),
        (Some((ID.into(), SECRET.into())), None)
    );
    assert_eq!(
        (sent[1].basic(), sent[1].form("client_secret")),
        (None, Some(SECRET.into()))
    );
}

#[tokio::test]
async fn client_credentials_need_no_pkce_or_sign_in_page_and_carry_extra_parameters() {
    let mut fixture = Fixture::new(|issuer| issuer.client(Client::confidential(ID, SECRET))).await;
    for field in ["authorization_endpoint", "code_challenge_methods_supported"] {
        fixture.issuer.set_metadata(field, Value::Null);
    }
    assert_fails(
        fixture.discover().await,
        Code::OAuthUnavailable,
        &["`oauth.grant_type`"],
    );

    let extra = json!({"audience": "api", "grant_type": "password"});
    fixture.set(json!({"grant_type": "client_credentials", "client_id": ID, "client_secret": SECRET, "extra_params": extra}));
    let tokens = act_for_itself(&fixture).await.unwrap();
    let grant = fixture.issuer.grants().remove(0);
    assert_eq!(
        (&*grant.access_token, grant.scopes, grant.resource),
        (
            tokens.access.expose(),
            vec!["read".into()],
            Some(fixture.server.url())
        )
    );
    assert_eq!(
        fixture.issuer.requests_where(Request::is_token)[0]
            .form("audience")
            .unwrap(),
        "api"
    );

    fixture.settings.client_secret = Some("wrong".into());
    assert_fails(
        act_for_itself(&fixture).await,
        Code::CredentialRejected,
        &["`oauth.client_secret`"],
    );
}

#[tokio::test]
async fn each_kind_of_key_signs_a_fresh_assertion_for_the_issuer() {
    type Reader = fn(&[u8]) -> jsonwebtoken::errors::Result<DecodingKey>;
    let table: [(&SignatureAlgorithm, Reader, _, _); 5] = [
        (
            &rcgen::PKCS_ECDSA_P256_SHA256,
            DecodingKey::from_ec_pem,
            None,
            Algorithm::ES256,
        ),
        (
            &rcgen::PKCS_ECDSA_P384_SHA384,
            DecodingKey::from_ec_pem,
            None,
            Algorithm::ES384,
        ),
        (
            &rcgen::PKCS_ED25519,
            DecodingKey::from_ed_pem,
            None,
            Algorithm::EdDSA,
        ),
        (
            &rcgen::PKCS_RSA_SHA256,
            DecodingKey::from_rsa_pem,
            None,
            Algorithm::RS256,
        ),
        (
            &rcgen::PKCS_RSA_SHA256,
            DecodingKey::from_rsa_pem,
            Some("PS256"),
            Algorithm::PS256,
        ),
    ];
    for (kind, read_public, configured, algorithm) in table {
        let key = KeyPair::generate_for(kind).unwrap();
        let fixture = with_key(&key.serialize_pem().replace('\n', "\\n"), configured).await;
        let mut validation = Validation::new(algorithm);
        // The issuer has checked the expiry, against the injected clock.
        validation.validate_exp = false;
        validation.set_audience(&[fixture.issuer.url()]);
        let mut ids = Vec::new();
        for _ in 0..2 {
            act_for_itself(&fixture).await.unwrap();
            let public = read_public(key.public_key_pem().as_bytes()).unwrap();
            let jwt = jsonwebtoken::decode::<Value>(
                fixture.issuer.assertions().pop().unwrap(),
                &public,
                &validation,
            )
            .unwrap();
            assert_eq!(
                (
                    jwt.header.kid.as_deref(),
                    &jwt.claims["iss"],
                    &jwt.claims["sub"]
                ),
                (Some("k1"), &json!(ID), &json!(ID))
            );
            ids.push(jwt.claims["jti"].clone());
        }
        assert_ne!(ids[0], ids[1]);
    }
}

#[tokio::test]
async fn a_key_that_cannot_sign_is_refused_before_anything_is_sent() {
    let key = KeyPair::generate().unwrap();
    let table = [
        ("hunter2".to_owned(), None, "`oauth.private_key`"),
        (key.public_key_pem(), None, "`oauth.private_key`"),
        (
            key.serialize_pem(),
            Some("RS256"),
            "`oauth.signing_algorithm`",
        ),
        (
            key.serialize_pem(),
            Some("HS256"),
            "`oauth.signing_algorithm`",
        ),
        (
            key.serialize_pem(),
            Some("none"),
            "`oauth.signing_algorithm`",
        ),
    ];
    for (pem, algorithm, hints) in table {
        let fixture = with_key(&pem, algorithm).await;
        assert_fails(
            known_client(&fixture.discover().await.unwrap(), &fixture.settings),
            Code::InvalidSpec,
            &[hints],
        );
    }
}

#[tokio::test]
async fn only_a_configured_client_with_the_same_id_follows_a_rotated_secret() {
    let mut fixture = Fixture::new(|issuer| {
        issuer.metadata(
            "token_endpoint_auth_methods_supported",
            json!(["client_secret_post"]),
        )
    })
    .await;
    let mut registered = fixture.begin().await.unwrap().client;
    let id = registered.id.clone();
    fixture.set(json!({"client_id": id, "client_secret": "first"}));
    let mut configured = fixture.begin().await.unwrap().client;

    fixture.set(json!({"client_id": id, "client_secret": "second"}));
    let before = registered.clone();
    registered.update_credentials(&fixture.settings);
    assert_eq!(registered, before);
    configured.update_credentials(&fixture.settings);

    fixture.set(json!({"client_id": "another", "client_secret": "third"}));
    configured.update_credentials(&fixture.settings);
    assert_eq!(
        (&configured.secret, configured.method),
        (&Some("second".into()), TokenAuthMethod::ClientSecretPost)
    );

    fixture.set(json!({"client_id": id, "private_key": "pem"}));
    configured.update_credentials(&fixture.settings);
    assert_eq!(
        (configured.secret, configured.method),
        (None, TokenAuthMethod::PrivateKeyJwt)
    );
}
