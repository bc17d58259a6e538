"""The name by which pip installs a module. It is never guessed: anyone can publish a package under a module's name."""

import re
from functools import cache
from importlib import metadata

_RENAMED = """attr:attrs barcode:python-barcode bs4:beautifulsoup4 Bio:biopython Crypto:pycryptodome
    Cryptodome:pycryptodomex cv2:opencv-python-headless dateutil:python-dateutil dns:dnspython docx:python-docx
    dotenv:python-dotenv email_validator:email-validator faker:Faker fitz:PyMuPDF fpdf:fpdf2 github:PyGithub
    google.auth:google-auth google.cloud.bigquery:google-cloud-bigquery google.cloud.storage:google-cloud-storage
    google.genai:google-genai google.generativeai:google-generativeai google.oauth2:google-auth
    google.protobuf:protobuf googleapiclient:google-api-python-client jose:python-jose jwt:PyJWT
    Levenshtein:Levenshtein magic:python-magic MySQLdb:mysqlclient mysql.connector:mysql-connector-python nacl:PyNaCl
    odf:odfpy OpenSSL:pyOpenSSL pdfminer:pdfminer.six PIL:Pillow pptx:python-pptx psycopg2:psycopg2-binary
    pymupdf:PyMuPDF skimage:scikit-image sklearn:scikit-learn slugify:python-slugify xlsxwriter:XlsxWriter yaml:PyYAML
    youtube_transcript_api:youtube-transcript-api yt_dlp:yt-dlp"""
_UNDER_OWN_NAME = """aiohttp anthropic arrow babel bcrypt boto3 chardet cryptography dateparser duckdb emoji feedparser
    fuzzywuzzy geopy holidays html2text html5lib httpx icalendar jinja2 jmespath jsonschema langdetect lxml markdown
    markdownify matplotlib networkx nltk numpy openai openpyxl orjson pandas paramiko pdfplumber pendulum pg8000
    phonenumbers plotly polars psycopg pyarrow pydantic pymongo pymysql pyotp pypdf PyPDF2 pytz qrcode rapidfuzz redis
    regex reportlab requests scipy seaborn shapely simplejson spacy sqlalchemy statsmodels sympy tabulate
    textblob tiktoken toml tqdm unidecode urllib3 xgboost xlrd xmltodict yfinance"""
_KNOWN = {name: name for name in _UNDER_OWN_NAME.split()} | dict(pair.split(":") for pair in _RENAMED.split())


def distribution_of(module: str) -> str | None:
    parts = module.split(".")
    for length in range(len(parts), 0, -1):
        if known := _KNOWN.get(".".join(parts[:length])):
            return known
    return _required_here().get(_normalised(parts[0]))


@cache
def _required_here() -> dict[str, str]:
    """What installed packages require, also for their extras, and so vouch for."""
    lines = (line for each in metadata.distributions() for line in each.requires or ())
    return {_normalised(name): name for name in (re.split(r"[^\w.-]", line)[0] for line in lines)}


def _normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
