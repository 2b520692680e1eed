//! AWS's sources of credentials. Each is a stand-in on loopback, written from AWS's reference.

use message_transform_tests::Site;

use crate::services::http::{answer, serve};

const ROLE: &str =
    r#"{"AccessKeyId":"ROLE","SecretAccessKey":"s","Token":"role-token","Expiration":"2999-01-01T00:00:00Z"}"#;

/// The request that the bucket gets, or the error.
fn request_with(site: &Site, variables: &[(&str, &str)]) -> String {
    let (url, requests) =
        serve([answer(200, "text/xml", "<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>")]);
    site.write(
        "msgt.toml",
        format!("[[sources]]\nkind = 's3'\nqueue = 'q'\nbucket = 'b'\nendpoint = '{url}'\ninput = 'in'"),
    );
    let mut command = site.command(&["connectors", "test"]);
    std::env::vars().filter(|(name, _)| name.starts_with("AWS_")).for_each(|(name, _)| _ = command.env_remove(name));
    command.env("AWS_EC2_METADATA_DISABLED", "true").env("HOME", site.path("")).envs(variables.iter().copied());
    let output = command.output().unwrap();
    requests.try_recv().unwrap_or_else(|_| String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
}

#[test]
fn variables_come_before_a_profile() {
    let site = Site::new(&[]);
    assert_has(&request_with(&site, &[]), &["set `access_key`"]);
    site.write(
        ".aws/credentials",
        "[other]\naws_access_key_id=NO\n\n[default]\r\naws_access_key_id = FILE\r\naws_secret_access_key = s\r\n",
    );
    site.write(
        ".aws/config",
        "[profile shop]\naws_access_key_id=SHOP\naws_secret_access_key=s\n[profile sso]\nsso_session=x",
    );
    assert_has(&request_with(&site, &[("AWS_REGION", "eu-west-1")]), &["Credential=FILE/", "/eu-west-1/s3/"]);
    assert_has(&request_with(&site, &[("AWS_PROFILE", "shop")]), &["Credential=SHOP/"]);
    assert_has(&request_with(&site, &[("AWS_PROFILE", "sso")]), &["the profile `sso` has no access key"]);
    let given = [("AWS_ACCESS_KEY_ID", "GIVEN"), ("AWS_SECRET_ACCESS_KEY", "s"), ("AWS_SESSION_TOKEN", "t")];
    assert_has(&request_with(&site, &given), &["Credential=GIVEN/", "x-amz-security-token: t\n"]);
}

#[test]
fn a_role_comes_from_a_web_identity_a_container_or_the_instance() {
    let site = Site::new(&[]);
    let of_role = ["Credential=ROLE/", "x-amz-security-token: role-token\n"];
    site.write("token", "a+token\n");
    let assumed = "<R><AssumeRoleWithWebIdentityResult><Credentials><SessionToken>role-token</SessionToken><AccessKeyId>ROLE</AccessKeyId>\
        <SecretAccessKey>s</SecretAccessKey><Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleWithWebIdentityResult></R>";
    let (url, asked) = serve([answer(200, "text/xml", assumed)]);
    assert_has(
        &request_with(
            &site,
            &[("AWS_WEB_IDENTITY_TOKEN_FILE", "token"), ("AWS_ROLE_ARN", "arn:r"), ("AWS_ENDPOINT_URL_STS", &url)],
        ),
        &of_role,
    );
    assert_has(&asked.recv().unwrap(), &["RoleArn=arn%3Ar&", "WebIdentityToken=a%2Btoken"]);

    let (url, asked) = serve([answer(200, "application/json", ROLE)]);
    assert_has(
        &request_with(
            &site,
            &[("AWS_CONTAINER_CREDENTIALS_FULL_URI", &url), ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "token")],
        ),
        &of_role,
    );
    assert_has(&asked.recv().unwrap(), &["authorization: a+token\n"]);

    let (url, asked) = serve(["session", "worker", ROLE].map(|body| answer(200, "text/plain", body)));
    assert_has(
        &request_with(&site, &[("AWS_EC2_METADATA_SERVICE_ENDPOINT", &url), ("AWS_EC2_METADATA_DISABLED", "false")]),
        &of_role,
    );
    assert_has(
        &asked.iter().nth(2).unwrap(),
        &["/security-credentials/worker ", "x-aws-ec2-metadata-token: session\n"],
    );
}
