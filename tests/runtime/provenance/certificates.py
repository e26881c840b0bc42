"""A throwaway certificate authority, and a signer that C2PA's certificate profile accepts."""

import datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

PURPOSES = {
    "claims": "1.3.6.1.4.1.62558.2.1",
    "documents": "1.3.6.1.5.5.7.3.36",
    "email": "1.3.6.1.5.5.7.3.4",
}


def _name(common_name):
    return x509.Name(
        [
            x509.NameAttribute(NameOID.COMMON_NAME, common_name),
            x509.NameAttribute(NameOID.ORGANIZATION_NAME, "Test fleet"),
        ]
    )


def _certificate(name, key, authority_key, purpose=None):
    is_authority = key is authority_key
    now = datetime.datetime.now(datetime.timezone.utc)
    usage = x509.KeyUsage(not is_authority, False, False, False, False, is_authority, False, False, False)
    builder = (
        x509.CertificateBuilder(_name("Test authority"), _name(name), key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))
        .not_valid_after(now + datetime.timedelta(days=1))
        .add_extension(x509.BasicConstraints(is_authority, None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()), critical=False
        )
    )
    if not is_authority:
        builder = builder.add_extension(x509.ExtendedKeyUsage([x509.ObjectIdentifier(purpose)]), False)
    return builder.sign(authority_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def write_credentials(folder, key=None, purpose=PURPOSES["email"]):
    """Write chain.pem, private.pem and authority.pem, and return their paths."""
    authority_key = ec.generate_private_key(ec.SECP256R1())
    key = key or ec.generate_private_key(ec.SECP256R1())
    contents = {
        "chain.pem": _certificate("Test camera", key, authority_key, purpose),
        "private.pem": key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL
            if isinstance(key, ec.EllipticCurvePrivateKey)
            else serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        ),
        "authority.pem": _certificate("Test authority", authority_key, authority_key),
    }
    folder.mkdir(exist_ok=True)
    for name, data in contents.items():
        (folder / name).write_bytes(data)
    return [folder / name for name in contents]
