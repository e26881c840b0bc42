"""A throwaway certificate authority, and signers that C2PA's and RFC 3161's certificate profiles accept."""

from datetime import datetime, timedelta, timezone

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

PURPOSES = {
    "claims": "1.3.6.1.4.1.62558.2.1",
    "documents": "1.3.6.1.5.5.7.3.36",
    "email": "1.3.6.1.5.5.7.3.4",
}
TIMESTAMPING = "1.3.6.1.5.5.7.3.8"
_LONG = timedelta(days=36500)


def _name(common_name):
    return x509.Name(
        [
            x509.NameAttribute(NameOID.COMMON_NAME, common_name),
            x509.NameAttribute(NameOID.ORGANIZATION_NAME, "Test fleet"),
        ]
    )


def _certificate(name, key, authority_key, purpose=None, life=_LONG):
    is_authority = key is authority_key
    now = datetime.now(timezone.utc)
    usage = x509.KeyUsage(not is_authority, False, False, False, False, is_authority, False, False, False)
    identifier = x509.SubjectKeyIdentifier.from_public_key(authority_key.public_key())
    issuer = _name(f"Test authority {identifier.digest[:4].hex()}")
    builder = (
        x509.CertificateBuilder(issuer, issuer if is_authority else _name(name), key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=365))
        .not_valid_after(now + life)
        .add_extension(x509.BasicConstraints(is_authority, None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(identifier), False)
    )
    if not is_authority:
        purposes = x509.ExtendedKeyUsage([x509.ObjectIdentifier(purpose)])
        builder = builder.add_extension(purposes, critical=purpose == TIMESTAMPING)
    return builder.sign(authority_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def write_credentials(folder, key=None, purpose=PURPOSES["email"], life=_LONG):
    """Write chain.pem, private.pem and authority.pem, and return their paths."""
    authority_key = ec.generate_private_key(ec.SECP256R1())
    key = key or ec.generate_private_key(ec.SECP256R1())
    name = "Test clock" if purpose == TIMESTAMPING else "Test camera"
    contents = {
        "chain.pem": _certificate(name, key, authority_key, purpose, life),
        "private.pem": key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL
            if isinstance(key, ec.EllipticCurvePrivateKey)
            else serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        ),
        "authority.pem": _certificate(None, authority_key, authority_key),
    }
    folder.mkdir(exist_ok=True)
    for name, data in contents.items():
        (folder / name).write_bytes(data)
    return [folder / name for name in contents]
