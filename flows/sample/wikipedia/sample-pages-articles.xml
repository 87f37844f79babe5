<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/" version="0.11" xml:lang="en">
  <siteinfo>
    <sitename>Model-written sample</sitename>
  </siteinfo>
  <page>
    <title>Harrow Canal</title>
    <ns>0</ns>
    <id>1</id>
    <revision>
      <id>101</id>
      <text xml:space="preserve">{{Short description|Disused canal}}
{{Infobox canal
| name = Harrow Canal
| length = {{convert|23|km|mi}}
}}
The '''Harrow Canal''' ({{IPAc-en|ˈ|h|ær|oʊ}}) is a disused [[canal]] that runs for {{convert|23|km|mi}} from the [[River Ansel]] to the market town of [[Pellbrook]].&lt;ref&gt;County survey, p. 12.&lt;/ref&gt; It was dug to carry coal and lime to the farms of the upper valley. Boats used it for almost a century.

== History ==
[[File:Harrow lock.jpg|thumb|The third [[Lock (water navigation)|lock]] in winter]]
Work began in 1794 and took eleven years. The company ran out of money twice, and the last lock was built of timber instead of stone. Trade reached its peak in 1838, when approx. 40,000 tons of goods passed along the water.{{sfn|Survey|1901|p=4}} After the railway opened, the tolls no longer paid for repairs. The owners closed the canal in 1899.

== Today ==
Volunteers have cleared {{convert|6|km|mi}} of the channel. The towpath is open to walkers and cyclists throughout the year. {{As of|2020}}, two of the nine locks were working again.

== References ==
{{Reflist}}
[[Category:Canals]]</text>
    </revision>
  </page>
  <page>
    <title>Pellbrook</title>
    <ns>0</ns>
    <id>2</id>
    <revision>
      <id>102</id>
      <text xml:space="preserve">'''Pellbrook''' is a [[market town]] on the eastern edge of the Ansel valley. About 8,400 people live there. The town grew around a ford where drovers rested their cattle on the way to the coast.

A weekly market has been held in the square since the thirteenth century. Wool was the main trade until the mills moved to the cities. Most residents now work in farming, tourism or the local hospital.

== Population ==
{| class="wikitable"
! Year !! People
|-
| 1901 || 5,120
|-
| 2001 || 7,960
|}
The population fell after the canal closed and did not recover for sixty years. New houses were then built on the fields north of the station.

== Buildings ==
The town has three listed buildings:
* the corn exchange
* the parish church
* the old grammar school
The church tower is {{convert|31|m|ft}} high and can be seen from the motorway. Its clock was repaired in 1987 with money raised by schoolchildren.</text>
    </revision>
  </page>
  <page>
    <title>Grey marsh wren</title>
    <ns>0</ns>
    <id>3</id>
    <revision>
      <id>103</id>
      <text xml:space="preserve">{{Speciesbox|name=Grey marsh wren}}
The '''grey marsh wren''' is a small [[songbird]] of reed beds and wet meadows. Adults weigh about {{convert|11|g|oz}} and have a short, upright tail. The sexes look alike, but only the male sings.

== Behaviour ==
The bird feeds on insects and spiders, which it picks from stems close to the water. In spring the male builds several nests, and the female chooses one of them. She lays four to six eggs and sits on them for two weeks. Both parents feed the young.&lt;ref name="atlas" /&gt;

Hard winters can kill more than half of a local population. Numbers usually recover within three years, because a pair may raise two broods in a summer.&lt;!-- check the figure --&gt; Draining of marshes is the chief threat to the species.</text>
    </revision>
  </page>
  <page>
    <title>Corrin Point lighthouse</title>
    <ns>0</ns>
    <id>4</id>
    <revision>
      <id>104</id>
      <text xml:space="preserve">'''Corrin Point lighthouse''' stands on a granite headland at the mouth of the [[River Ansel|Ansel]]. It was first lit in 1861, after three ships were lost on the rocks in a single winter. The tower is painted white with one red band.

The lamp burned whale oil at first, and later paraffin. Two keepers lived at the station with their families and kept a garden behind the sea wall. During the great storm of 1903 one of them wrote in the log:
{{quote|The sea came over the wall at midnight, but the light did not fail.}}
The station was automated in 1976. Its light can be seen from {{convert|18|nmi|km}} away on a clear night. The cottages are now let to visitors.

[[de:Leuchtturm Corrin Point]]</text>
    </revision>
  </page>
  <page>
    <title>Ansel blue</title>
    <ns>0</ns>
    <id>5</id>
    <revision>
      <id>105</id>
      <text xml:space="preserve">'''Ansel blue''' is a soft [[blue cheese]] made from the milk of cows that graze in the Ansel valley. It has a thin grey rind and a mild, salty taste. Farmers have made it since at least 1750.

== Production ==
The milk is warmed to {{convert|32|C|F}} and set with rennet. The curd is cut by hand, drained overnight and packed into wooden moulds. Each cheese is pierced with needles so that air can reach the mould inside. It then ripens in a cellar for ten weeks.

Production almost stopped during the war, when milk was rationed. A single dairy kept the recipe and taught it to others in the 1970s. Five dairies make the cheese today, and most of it is sold within the county.{{citation needed|date=May 2020}}</text>
    </revision>
  </page>
  <page>
    <title>River Ansel</title>
    <ns>0</ns>
    <id>6</id>
    <revision>
      <id>106</id>
      <text xml:space="preserve">The '''River Ansel''' rises on high moorland and flows south for {{convert|74|km|mi}} to the sea. Its upper course is steep and rocky, while the lower river winds through flat pasture. Salmon and trout return to it every autumn.

The river has flooded [[Pellbrook]] many times. The worst flood, in 1947, carried away two bridges and left 600 people without homes. Engineers later built a reservoir to hold back the winter rain. No serious flood has reached the town since then.

== See also ==
* [[Harrow Canal]]</text>
    </revision>
  </page>
  <page>
    <title>Ansel</title>
    <ns>0</ns>
    <id>7</id>
    <redirect title="River Ansel" />
    <revision>
      <id>107</id>
      <text xml:space="preserve">#REDIRECT [[River Ansel]]</text>
    </revision>
  </page>
  <page>
    <title>Talk:Pellbrook</title>
    <ns>1</ns>
    <id>8</id>
    <revision>
      <id>108</id>
      <text xml:space="preserve">Should this page mention the new bypass?</text>
    </revision>
  </page>
</mediawiki>
