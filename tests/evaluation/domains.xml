<?xml version='1.0' encoding='utf-8'?>
<dataset id="domains">
  <doc id="council" origlang="de" domain="news">
    <src lang="de"><p>
      <seg id="1">Der Stadtrat hat am Montag eine neue Brücke beschlossen.</seg>
      <seg id="2">Die Arbeiten sollen im nächsten Frühjahr beginnen.</seg>
    </p></src>
    <ref lang="en" translator="A"><p>
      <seg id="1">The city council approved a new bridge on Monday.</seg>
      <seg id="2">Work is due to begin next spring.</seg>
    </p></ref>
    <ref lang="en" translator="B"><p>
      <seg id="1">On Monday the council decided on a new bridge.</seg>
      <seg id="2">The works should start in the coming spring.</seg>
    </p></ref>
    <hyp lang="en" system="careful"><p>
      <seg id="1">The city council approved a new bridge on Monday.</seg>
      <seg id="2">The works should start in the coming spring.</seg>
    </p></hyp>
    <hyp lang="en" system="hasty"><p>
      <seg id="1">The city council has decided a new bridge on Monday.</seg>
      <seg id="2">Die Arbeiten sollen im nächsten Frühjahr beginnen.</seg>
    </p></hyp>
  </doc>
  <doc id="kettle" origlang="en" domain="ecommerce">
    <src lang="de"><p>
      <seg id="1">Der Wasserkocher schaltet sich von selbst aus.</seg>
      <seg id="2">Versand &amp; Rückgabe sind kostenlos.</seg>
    </p></src>
    <ref lang="en" translator="A"><p>
      <seg id="1">The kettle switches itself off.</seg>
      <seg id="2">Shipping &amp; returns are free of charge.</seg>
    </p></ref>
    <hyp lang="en" system="careful"><p>
      <seg id="1">The kettle turns itself off.</seg>
      <seg id="2">Shipping &amp; returns are free.</seg>
    </p></hyp>
    <hyp lang="en" system="hasty"><p>
      <seg id="1">The water cooker cooker cooker cooker cooker</seg>
      <seg id="2">Shipping and return are free.</seg>
    </p></hyp>
  </doc>
  <doc id="train" origlang="de" domain="social">
    <src lang="de"><p><seg id="1">Mein Zug hat schon wieder Verspätung!</seg></p></src>
    <ref lang="en" translator="A"><p><seg id="1">My train is late yet again!</seg></p></ref>
    <hyp lang="en" system="careful"><p><seg id="1">My train is late again!</seg></p></hyp>
    <hyp lang="en" system="hasty"><p><seg id="1"/></p></hyp>
  </doc>
</dataset>
