"""Take out of an XMP packet what is untrue of a cut-out, or gives away where it was taken."""

from xml.dom import minidom
from xml.parsers.expat import ExpatError

_STALE_PROPERTIES = {
    "http://ns.adobe.com/xap/1.0/": {"Thumbnails"},
    "http://ns.adobe.com/tiff/1.0/": {"Orientation", "ImageWidth", "ImageLength"},
    "http://ns.adobe.com/exif/1.0/": {"PixelXDimension", "PixelYDimension", "MakerNote"},
    "http://ns.adobe.com/photoshop/1.0/": {"ColorMode", "ICCProfile"},
    "http://purl.org/dc/elements/1.1/": {"format"},
    "http://ns.adobe.com/xmp/note/": {"HasExtendedXMP"},
}
_STALE_NAMESPACES = (
    "http://ns.adobe.com/xap/1.0/g/img/",  # Thumbnails.
    "http://ns.google.com/photos/",  # Original images, depth maps and motion photos.
    "http://ns.adobe.com/hdr-gain-map/",
    "http://www.metadataworkinggroup.com/schemas/regions/",  # Faces, by their place.
    "http://ns.microsoft.com/photo/1.2/",  # Likewise.
)


def cleaned_xmp(packet: bytes) -> bytes:
    """Return a packet without its stale properties, or nothing if it is not well-formed."""
    try:
        document = minidom.parseString(packet.rstrip(b"\0"))
    except ExpatError:
        return b""
    for element in document.getElementsByTagName("*"):
        if _is_stale(element) and element.parentNode is not None:
            element.parentNode.removeChild(element)
        for attribute in list(element.attributes.values()):
            if _is_stale(attribute):
                element.removeAttribute(attribute.name)
    return "".join(node.toxml() for node in document.childNodes).encode()


def _is_stale(node: minidom.Element | minidom.Attr) -> bool:
    """XMP may write a property as an element or as an attribute."""
    namespace = node.namespaceURI or ""
    is_listed = node.localName in _STALE_PROPERTIES.get(namespace, ())
    is_position = (node.localName or "").lower().startswith("gps")
    return is_listed or is_position or namespace.startswith(_STALE_NAMESPACES)
