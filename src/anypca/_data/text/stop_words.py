"""Each language's stop words, and which languages a corpus is in."""

from collections import Counter
from functools import cache
from itertools import chain

from anypca._data.text.words import normal_form

# Only words that carry no subject. The usual lists also drop "interest", "bill" and "system".
_ENGLISH = """
about above across after again against ago ain't all almost along already also although always am
among amongst an and another any anybody anyone anything anyway anywhere are aren't around as at
be became because become becomes been before behind being below beside besides between beyond both
but by can can't cannot could could've couldn't despite did didn't do does doesn't doing don't done
down during each eg e.g either else elsewhere enough etc even ever every everybody everyone
everything everywhere few for from further get gets getting got had hadn't has hasn't have haven't
having he he'd he'll hence her here hereby herein hers herself him himself his how however i'd i'll
i'm i've ie i.e if in indeed instead into is isn't it it'd it'll its itself just least less let many
may maybe me meanwhile might mine more moreover most mostly much must mustn't my myself neither
never nevertheless no nobody none nor not nothing now nowhere of off often on once one only onto or
other others otherwise our ours ourselves out over own per perhaps quite rather really same several
shall she she'd she'll should should've shouldn't since so some somebody somehow someone something
sometimes somewhat somewhere still such than that that'll the their theirs them themselves then
there thereafter thereby therefore therein thereof these they they'd they'll they're they've this
those though through throughout thus till to together too toward towards under unless until unto up
upon us very via was wasn't we we'd we'll we're we've well were weren't what whatever when whenever
where whereas whereby wherein wherever whether which whichever while whilst who who'd who'll who've
whoever whom whose why will with within without won't would would've wouldn't yes yet you you'd
you'll you're you've your yours yourself yourselves
two three four five six seven eight nine ten mr mrs www
"""
# What is left of contractions in text that has lost its apostrophes.
_FRAGMENTS = """
ain aren couldn didn doesn don hadn hasn isn ll mustn re shouldn ve wasn weren wouldn
arent cant couldnt didnt doesnt dont im isnt ive thats theyre wasnt wouldnt youre
"""
# The other lists are those of Stopwords ISO, which names them by code alone.
_LANGUAGES = """
en English af Afrikaans ar Arabic bg Bulgarian bn Bengali br Breton ca Catalan cs Czech da Danish
de German el Greek eo Esperanto es Spanish et Estonian eu Basque fa Persian fi Finnish fr French
ga Irish gl Galician gu Gujarati ha Hausa he Hebrew hi Hindi hr Croatian hu Hungarian hy Armenian
id Indonesian it Italian ja Japanese ko Korean ku Kurdish la Latin lt Lithuanian lv Latvian
mr Marathi ms Malay nl Dutch no Norwegian pl Polish pt Portuguese ro Romanian ru Russian sk Slovak
sl Slovenian so Somali st Sotho sv Swedish sw Swahili th Thai tl Tagalog tr Turkish uk Ukrainian
ur Urdu vi Vietnamese yo Yoruba zh Chinese zu Zulu
""".split()  # noqa: SIM905
LANGUAGE_NAMES = dict(zip(_LANGUAGES[::2], _LANGUAGES[1::2], strict=True))
# Some of its lists were made by frequency. These words of theirs carry a subject, and are kept.
_SUBJECT_WORDS = {
    "da": "far mand",
    "de": "ehrlich ei ernst gott jahr jahre jahren macht mann mensch menschen mittel ordnung recht "
    "rechte rechten rechter suche tag tage tagen uhr wissen zeit",
    "es": "acuerdo cuenta día días embargo empleo estado estados general horas pais poder sal "
    "tiempo trabajar trabajo valor verdad",
    "fr": "dos droite essai état force gens mine mot naturel naturelle naturelles parole personnes "
    "pièce sein sujet valeur voie",
    "it": "anni anno citta città consiglio forza futuro generale gente giorni giorno gruppo luogo "
    "male mesi miliardi milioni mondo nome paese peccato persone piedi registrazione stati stato "
    "tempo titolo uomo vita",
    "nl": "weer weg",
    "no": "arbeid folk makt navn tid tilstand verdi",
    "pt": "ano anos apoio área caminho conselho dia direita estado grupo hora horas local lugar "
    "maioria meses mês noite nome nível número obra pessoas poder povo sistema tempo trabalhar "
    "trabalho valor verdade viagem",
    "ru": "белый вечер взгляд вода война вопрос время глаз год года году голова голос город дверь "
    "дело день деньги дом дорога друг душа жена женщина жизнь жить земля имя книга комната лет "
    "лицо любить люди мать машина место мир мира москва народ нога ночь окно отец плечо пол правда "
    "процентов путь работа работать ребенок россия рука русский свет сила слово советский стол "
    "страна товарищ улица утро час человек",
    "sv": "beslut dag dagar dagen höger sex vänster",
    "tr": "iş kaynak",
    "uk": "відсотків день життя ім'я люди людина мати миру рік років року році справ час часу",
}
# What the list lacks among the commonest words of news.
_MORE_GERMAN = """
bezüglich bzw demnach dennoch derzeit dürfe dürfte dürften ebenfalls eher eigentlich fast hingegen
innerhalb insgesamt jedenfalls könne könnten mehrere mehreren meist meisten mindestens mittlerweile
müsse müsste müssten nämlich pro sogar solle trotz unserem unseren unseres wären wolle zudem zufolge
zuletzt zumindest zuvor
"""
# Letters that a list writes in one way and many texts in another.
_OTHER_LETTERS = {
    "el": str.maketrans("\u2206", "δ"),
    "fa": str.maketrans("\u06cc\u06a9", "\u064a\u0643"),
    "ro": str.maketrans("şţ", "șț"),
    "ru": str.maketrans("\u0451", "\u0435"),
}
# Running text has more of its own language's stop words, and fewer of any other's by chance.
_LEAST_SHARE = 0.08
_LEAST_DISTINCT = 8
# A further language has this share of the texts. Its list adds this share of their words, and this
# many distinct ones.
_LEAST_TEXTS, _LEAST_ADDED, _LEAST_NEW = 0.04, 0.15, 6


def language_codes(languages: str) -> list[str]:
    """Of names or codes with commas between them."""
    codes = {key: code for code, name in LANGUAGE_NAMES.items() for key in (code, name.lower())}
    given = [language.strip() for language in languages.split(",")]
    if unknown := [language for language in given if language.lower() not in codes]:
        raise ValueError(
            f"There are no stop words for the language {unknown[0]!r}. Give a list of words, or "
            f"one of {', '.join(sorted(LANGUAGE_NAMES.values()))}."
        )
    return [codes[language.lower()] for language in given]


@cache
def stop_words_of(code: str) -> frozenset[str]:
    if code == "en":
        return frozenset((_ENGLISH + _FRAGMENTS).split())
    from stop_words import get_stop_words
    from stopwordsiso import stopwords

    listed = stopwords(code).union(_MORE_GERMAN.split() if code == "de" else ())
    if code == "uk":  # Stopwords ISO has 73 words, and lacks the commonest
        listed.update(get_stop_words(code))
    words = {normal_form(word) for word in listed if " " not in word}
    words |= {word.translate(_OTHER_LETTERS.get(code, {})) for word in words}
    if code == "el":  # the list is without accents, and a word has one on any of its vowels
        words |= {
            normal_form(f"{word[:end]}\u0301{word[end:]}")
            for word in words
            for end, letter in enumerate(word, 1)
            if letter in "αεηιουω"
        }
    return frozenset(words.difference(_SUBJECT_WORDS.get(code, "").split()))


def guess_languages(texts: list[list[str]]) -> list[str]:
    """The main language of these texts' words, or else English, and those of large minorities."""
    counts = Counter(chain(*texts))
    lists = {code: frozenset(filter(counts.get, stop_words_of(code))) for code in LANGUAGE_NAMES}
    uses = {code: sum(counts[word] for word in own) for code, own in lists.items()}
    least = _LEAST_SHARE * counts.total()
    likely = [
        code
        for code, own in lists.items()
        if code == "en" or (uses[code] >= least and len(own) >= _LEAST_DISTINCT)
    ]
    codes = [max(likely, key=lambda code: uses[code])]
    while further := _further_language(texts, lists, codes):
        codes.append(further)
    return codes


def _further_language(
    texts: list[list[str]], lists: dict[str, frozenset[str]], codes: list[str]
) -> str | None:
    """It must have texts of its own, since any text has a few homographs of its stop words."""
    known, gains = frozenset[str]().union(*(lists[code] for code in codes)), {}
    n_known = [sum(map(known.__contains__, words)) for words in texts]
    for code, listed in lists.items():
        if len(new := listed - known) >= _LEAST_NEW:
            pairs = zip(texts, n_known, strict=True)
            own = [words for words, n in pairs if sum(map(listed.__contains__, words)) > n + 1]
            counts = Counter(filter(new.__contains__, chain(*own)))
            if (
                len(own) >= max(2, _LEAST_TEXTS * len(texts))
                and len(counts) >= _LEAST_NEW
                and counts.total() >= _LEAST_ADDED * sum(map(len, own))
            ):
                gains[code] = counts.total()
    return max(gains, key=lambda code: gains[code], default=None)
