<order main="2" xmlns:x="urn:u">
  <line no="1"><price>0.10</price></line>
  <line no="2"><price>0.20</price></line>
  <line no="3"><price>1.005</price></line>
  <x:note x:id="7">a<![CDATA[<b]]>&amp;c<!--no--> d</x:note>
  <flag> 1 </flag>
  <day>2024-02-29</day>
  <empty/>
</order>
